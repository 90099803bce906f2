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
from cbir.evaluation.truth.columns import Layout, Unclear, role_of
from cbir.evaluation.truth.names import END, Names, has_suffix
from cbir.evaluation.truth.rows import SAMPLE, Row, Table
from cbir.evaluation.truth.text import is_header, without_header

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


def from_documents(documents: list[Any], names: Names, layout: Layout) -> list[Truth]:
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
        return Table((rows[0][0], list(map(str, titles))), rows, names, layout).read()

    def are_titles(keys: list[str], *others: str) -> bool:
        return is_header([*others, *keys], layout) and not all(map(names.is_image, keys[:SAMPLE]))

    if not any(documents) or not all(isinstance(document, Mapping) for document in documents):
        raise CbirError(f"{names.source} does not hold ground truth; {_FORMS}")
    if are_titles(list(map(str, max(documents, key=len)))):
        return table([(f"record {number}", record) for number, record in enumerate(documents, 1)])
    items = [(f"at {cell(key, 'a key')!r}", key, value) for each in documents for key, value in each.items()]
    keys = next(([*map(str, value)] for *_, value in items if isinstance(value, Mapping) and value), [])
    if not keys:  # {"image": "label"}, {"image": ["tag"]} or {"query": ["image"]}
        rows = [(where, [cell(key, where), cell(value, where)]) for where, key, value in items]
        if not layout.form and any(END in value for _, (_, value) in rows):
            layout = layout._replace(form=_lists_or_tags(rows[:SAMPLE], names))
        return without_header(rows, names, layout)
    if are_titles(keys, "path") and all(isinstance(value, Mapping) for *_, value in items):
        title = "note" if "query" in map(role_of, keys) else "path"  # {"query": {"junk": [], ...}}
        return table([(where, {title: key, **value}) for where, key, value in items])
    records = []
    for where, key, value in items:  # {"query": {"image": grade}}
        for image, grade in value.items() if isinstance(value, Mapping) and value else [(value, 1)]:
            records.append((where, {"topic": key, "image": image, "grade": grade}))
    return table(records)


def _lists_or_tags(rows: list[Row], names: Names) -> str:
    """The form of a mapping to lists: `tags` if no item names an image, else `lists`. Bare numbers may be either."""
    items = [(item, key) for _, (key, value) in rows for item in names.listed([value])]
    if items and not any(names.is_image(item) for item, _ in items):
        return "tags"
    if items and all(item.isdigit() and has_suffix(key) for item, key in items):
        advice = "write the images' extensions, or records with the keys path and labels"
        raise Unclear(f"{names.source}: this may be lists or tags; {advice}", "--truth-form")
    return "lists"
