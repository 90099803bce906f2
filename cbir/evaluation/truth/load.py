"""Choosing the reader for what the user gave as ground truth."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbir.errors import CbirError, unknown
from cbir.evaluation.truth.cases import Truth
from cbir.evaluation.truth.documents import from_json, from_mapping
from cbir.evaluation.truth.forms import from_text
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.oxford import from_folder
from cbir.evaluation.truth.protocols import PROTOCOLS
from cbir.evaluation.truth.rows import read_text
from cbir.search.index import Index
from cbir.text import counted

log = logging.getLogger("cbir")

TruthLike = str | os.PathLike[str] | Mapping[Any, Any]


def load_truth(index: Index, truth: TruthLike) -> Truth:
    """From a protocol's name, a file, an Oxford folder or a mapping."""
    if not len(index):
        raise CbirError("the index holds no images; add some with `cbir index FOLDER`")
    if isinstance(truth, Mapping):
        return from_mapping(truth, Names(index, "the ground truth"))
    if isinstance(truth, str) and truth.lower() in PROTOCOLS:
        if index.skipped:
            log.warning(
                f"the scores leave out {counted(len(index.skipped), 'skipped file')}; see `cbir info`"
            )
        return PROTOCOLS[truth.lower()](index)
    source = os.fspath(truth)
    if os.path.isdir(source):
        return from_folder(Path(source), Names(index, source, source))
    if re.fullmatch(r"[\w-]*", source) and not os.path.exists(source):
        if source.lower() in ("oxford", "paris"):
            raise CbirError(f"for {source}, give -g the folder that holds its *_query.txt files")
        raise unknown("protocol or ground-truth file", source, PROTOCOLS)
    text = read_text(source)
    names = Names(index, source, os.path.dirname(source))
    is_json = source.lower().endswith((".json", ".jsonl")) or re.match(r'\s*(\[\s*)?\{\s*"', text)
    return from_json(text, names) if is_json else from_text(text, names)
