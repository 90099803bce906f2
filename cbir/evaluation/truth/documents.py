"""Ground truth as JSON or as a Python mapping, each turned into a table."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from cbir.errors import CbirError
from cbir.evaluation.task import Truth
from cbir.evaluation.truth.names import END, Names, has_suffix
from cbir.evaluation.truth.tables import Table, is_header, roles_of
from cbir.evaluation.truth.text import without_header

_FORMS = 'write {"query": ["relevant", ...]}, {"query": {"image": grade}} or {"image": "label"}'


def read_json(text: str, source: str) -> list[Any]:
    """The items of a JSON list, or the objects of JSON Lines, of which there may be just one."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(merged := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise CbirError(f"{source} has the key {key!r} twice in one object; keep one")
        return merged

    text = text if text.lstrip().startswith("[") else "[" + re.sub(r"}(?=\s*\n\s*{)", "},", text) + "]"
    try:
        return list(json.loads(text, object_pairs_hook=without_repeats))
    except (ValueError, RecursionError) as error:
        raise CbirError(f"{source} is not valid JSON: {error}") from None


def from_documents(documents: list[Any], names: Names, label_column: str | None) -> list[Truth]:
    """From records whose keys are a header's titles, or from mappings whose keys are images."""

    def cell(value: Any, where: str, *, nested: bool = False) -> str:
        if isinstance(value, str | bytes | os.PathLike):
            return os.fsdecode(value)
        if value is None or isinstance(value, Real):
            return "" if value is None else str(value).removesuffix(".0")
        if nested or not isinstance(value, Iterable) or (isinstance(value, Mapping) and value):
            raise names.error(where, f"found a {type(value).__name__}, not a name; {_FORMS}")
        return END.join(cell(item, where, nested=True) for item in value) + END

    def table(records: list[tuple[str, Any]]) -> list[Truth]:
        titles = list(dict.fromkeys(key for _, record in records for key in record))
        rows = [(where, [cell(record.get(key), where) for key in titles]) for where, record in records]
        return Table((rows[0][0], list(map(str, titles))), rows, names, label_column).read()

    if not any(documents) or not all(isinstance(document, Mapping) for document in documents):
        raise CbirError(f"{names.source} does not hold ground truth; {_FORMS}")
    if is_header(list(map(str, max(documents, key=len))), names, label_column):
        return table([(f"record {number}", record) for number, record in enumerate(documents, 1)])
    items = [(f"at {cell(key, 'a key')!r}", key, value) for each in documents for key, value in each.items()]
    keys = next(([*map(str, value)] for *_, value in items if isinstance(value, Mapping) and value), [])
    if not keys:  # {"image": "label"}, {"image": ["tag"]} or {"query": ["image"]}
        rows = [(where, [cell(key, where), cell(value, where)]) for where, key, value in items]
        values = [value for _, (_, value) in rows]
        if not any(END in value for value in values):
            return without_header(rows, names, label_column)
        are_tags = has_suffix(rows[0][1][0]) and not any(map(names.is_image, names.listed(values)))
        return Table((rows[0][0], ["path", "labels" if are_tags else "relevant"]), rows, names).read()
    are_titles = is_header(["path", *keys], names, label_column) and not all(map(names.exists, keys))
    if are_titles and all(isinstance(value, Mapping) for *_, value in items):  # {"query": {"junk": [], ...}}
        title = "note" if "query" in roles_of(keys) else "path"
        return table([(where, {title: key, **value}) for where, key, value in items])
    records = []
    for where, key, value in items:  # {"query": {"image": grade}}
        for image, grade in value.items() if isinstance(value, Mapping) and value else [(value, 1)]:
            records.append((where, {"topic": key, "image": image, "grade": grade}))
    return table(records)
