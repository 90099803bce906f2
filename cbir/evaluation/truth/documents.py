"""Ground truth as JSON or as a Python mapping."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from cbir.errors import CbirError
from cbir.evaluation.truth.cases import Judgement, Truth, from_judgements
from cbir.evaluation.truth.forms import from_rows
from cbir.evaluation.truth.headers import from_columns, is_header, read_grade
from cbir.evaluation.truth.names import Names
from cbir.evaluation.truth.rows import Row

_FORMS = 'write {"query": ["relevant", ...]}, {"query": {"image": grade}} or {"image": "label"}'


def read_json(text: str, source: str) -> list[Any]:
    """The values in `text`: one, or as in JSON Lines several."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(merged := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise CbirError(f"{source} has the key {key!r} twice in one object; keep one")
        return merged

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    values, position = [], 0
    try:
        while position < len(text):
            if text[position].isspace():
                position += 1
            else:
                value, position = decoder.raw_decode(text, position)
                values.append(value)
    except (ValueError, RecursionError) as error:
        raise CbirError(f"{source} is not valid JSON: {error}") from None
    return values


def from_json(text: str, names: Names) -> Truth:
    """An object as `from_mapping` takes it, or records such as `{"query": ..., "relevant": [...]}`."""
    values = read_json(text, names.source)
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not records or not all(isinstance(record, dict) for record in records):
        raise CbirError(f"{names.source} does not hold ground truth; {_FORMS}")
    keys = list(dict.fromkeys(key for record in records for key in record))
    if any(map(names.exists, keys)) or not is_header(keys, prose=False):
        return _from_items([item for record in records for item in record.items()], names)
    # Each key gets as many columns as its longest list.
    tables = [
        {key: _texts(record.get(key), f"record {n}", names) for key in keys}
        for n, record in enumerate(records, 1)
    ]
    columns = [(key, at) for key in keys for at in range(max(1, *(len(table[key]) for table in tables)))]
    rows = [
        Row(f"record {number}", [table[key][at] if at < len(table[key]) else "" for key, at in columns])
        for number, table in enumerate(tables, 1)
    ]
    return from_columns(Row("record 1", [key for key, _ in columns]), rows, names)


def from_mapping(mapping: Mapping[Any, Any], names: Names) -> Truth:
    """Queries to their relevant images or to a mapping of images to grades; or images to their labels."""
    return _from_items(list(mapping.items()), names)


def _from_items(items: list[tuple[Any, Any]], names: Names) -> Truth:
    named = [(f"at {(name := _text(key, 'a key', names))!r}", name, value) for key, value in items]
    if named and not any(_is_collection(value) for _, _, value in named):
        return from_rows(
            [Row(where, [name, _text(value, where, names)]) for where, name, value in named], names
        )

    def judgements() -> Iterator[Judgement]:
        for where, query, value in named:
            if not isinstance(value, Mapping) or not value:
                yield Judgement(where, query, _texts(value, where, names))
                continue
            for image, grade in value.items():
                worth = read_grade(_text(grade, where, names), where, names)
                yield Judgement(where, query, [_text(image, where, names)], worth)

    return from_judgements("lists", judgements(), names)


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _texts(value: Any, where: str, names: Names) -> list[str]:
    if isinstance(value, Mapping) and value:
        raise CbirError(f"{names.source}, {where}: found an object where names should be; {_FORMS}")
    return [
        _text(item, where, names)
        for item in (value if _is_collection(value) else [value])
        if item is not None
    ]


def _text(value: object, where: str, names: Names) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        name = os.fsdecode(value)
        return name if names.exists(name) else name.strip()
    if value is None or isinstance(value, Real):
        return "" if value is None else str(value).removesuffix(".0")
    raise CbirError(
        f"{names.source}, {where}: found a {type(value).__name__} where a name should be; {_FORMS}"
    )
