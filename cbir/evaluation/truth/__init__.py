"""Reading ground truth: a protocol's name, a column, a text or JSON file, Oxford's files, or a Python mapping."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbir.errors import CbirError, UsageError, unknown
from cbir.evaluation.task import Folders, Image, Truth
from cbir.evaluation.truth.cases import from_labels
from cbir.evaluation.truth.columns import Layout, Unclear
from cbir.evaluation.truth.documents import from_documents, read_json
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.protocols import PROTOCOLS, by_folder, check_for_queries, oxford, pickled_oxford
from cbir.evaluation.truth.text import from_text
from cbir.search.collection import Collection
from cbir.tables import read_text
from cbir.text import counted

log = logging.getLogger("cbir")

TruthLike = str | os.PathLike[str] | Mapping[Any, Any]


class RowLabels(dict[int, list[str]]):
    """Ground truth that needs no reading: the labels of some rows of the index."""


def read_labels(
    collection: Collection,
    source: TruthLike,
    label_column: str | None = None,
    *,
    numbers: bool = False,
    for_audit: bool = False,
) -> dict[int, list[str]]:
    """The labels of each row that has any, from a protocol's name, a labels file or a mapping."""
    columns = {label_column: "label"} if label_column else {}
    layout = Layout(None, columns, wants_labels=True, wants_numbers=numbers, for_audit=for_audit)
    try:
        truth = load_truth(collection, source, Folders(collection), layout)[0]
    except Unclear as error:  # Its full message suggests an option that only `eval` has.
        raise CbirError(error.advice) from None
    if not truth.labels:
        raise CbirError(f"read as {truth.protocol}, the ground truth labels no image; give path,label rows")
    return {row: labels for row, labels in truth.labels.items() if isinstance(row, int) and row >= 0}


def load_truth(collection: Collection, source: TruthLike, folders: Folders, layout: Layout) -> list[Truth]:
    """A `Truth` for each figure that the benchmark reports: most have one, and revisited Oxford has three."""
    layout.check()
    if isinstance(source, RowLabels):
        labels: dict[Image, list[str]] = {row: its for row, its in source.items() if its}
        return [from_labels("labels", labels, labels)]
    if isinstance(source, Mapping):
        with Names(collection, folders, "the ground truth", allows_skipped=layout.for_audit) as names:
            return from_documents([source], names, layout)
    file = os.fspath(source)
    protocol = PROTOCOLS.get(source.lower()) if isinstance(source, str) else None
    if (layout.form or layout.columns) and (protocol or os.path.isdir(file) or file.lower().endswith(".pkl")):
        raise UsageError(f"a form or a column is chosen for a table, and {file} has none")
    if protocol:
        if (skipped := len(collection.skipped)) and not layout.for_audit:
            log.warning(f"left out {counted(skipped, 'skipped file')}; see `{collection.command('info')}`")
        if protocol is by_folder and not layout.wants_labels:
            check_for_queries(folders)
        return [protocol(collection, folders)]
    if not os.path.isfile(file) and not any(Path(file).glob("*_query.txt")) and collection.columns.find(file):
        return load_truth(collection, RowLabels(collection.columns.labels(file)), folders, layout)
    if re.fullmatch(r"[\w-]*", file) and not os.path.exists(file):
        advice = f"choose from {', '.join(PROTOCOLS)}, or give a column, a file or the folder of Oxford's *_query.txt"
        raise unknown("protocol or ground-truth file", file, [*PROTOCOLS, *collection.columns.own], advice)
    folder = file if os.path.isdir(file) else os.path.dirname(file)
    with Names(collection, folders, file, folder, allows_skipped=layout.for_audit) as names:
        if os.path.isdir(file):
            return [oxford(Path(file), names)]
        if file.lower().endswith(".pkl"):
            return pickled_oxford(file, names)
        text = read_text(file)
        if file.lower().endswith((".json", ".jsonl")) or re.match(r'\s*(\[\s*)?\{\s*"', text):
            return from_documents(read_json(text, file), names, layout)
        return from_text(text.split("\n"), names, layout)
