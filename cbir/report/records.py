"""The JSON object of each kind of result, for the command line and the server alike.

`values` holds the columns that were asked for. `Index.records` defines the objects of `cbir list`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from cbir.search.results import Hit

if TYPE_CHECKING:
    from cbir.copies.results import Group
    from cbir.search.matching import Match

Record = dict[str, Any]
Values = Mapping[str, Any]
NO_VALUES: Values = MappingProxyType({})

HIT_KEYS = ("query", "rank", "path", "distance")
_OPTIONAL_HIT_KEYS = ("status", "matches", "tagged", "poor")
_MATCH_KEYS = ("path", "matches", "query_box", "box", "query_outline", "outline", "mirrored", "status")


def hit_record(query: str, rank: int, hit: Hit, values: Values = NO_VALUES) -> Record:
    """A line of `cbir query -f jsonl`."""
    record: Record = dict(zip(HIT_KEYS, (query, rank, *hit), strict=True))
    if hit.status != "current":
        record["status"] = hit.status
    record |= {key: value for key in _OPTIONAL_HIT_KEYS[1:] if (value := getattr(hit, key))}
    return with_values(record, values, _OPTIONAL_HIT_KEYS)


def match_record(query: str, rank: int | None, hit: "Match | None", values: Values = NO_VALUES) -> Record:
    """A line of `cbir match -f jsonl`. A query without hits has one line, with no rank and no hit."""
    fields = (
        {key: getattr(hit, key) for key in _MATCH_KEYS}
        if hit
        else dict.fromkeys(_MATCH_KEYS) | {"matches": 0}
    )
    return with_values({"query": query, "rank": rank} | fields, values)


def group_record(group: "Group", values_of: Callable[[str], Values] = lambda path: NO_VALUES) -> Record:
    """A line of `cbir duplicates -f jsonl`."""
    copies = [with_values(copy._asdict(), values_of(copy.path)) for copy in group.copies]
    return {"paths": group.paths, "spare": group.spare, "copies": copies}


def with_values(record: Record, values: Values, reserved: Collection[str] = ()) -> Record:
    """A record, followed by some columns' values."""
    if not values:
        return record
    return record | dict(zip(titles(values, {*record, *reserved}), values.values(), strict=True))


def titles(columns: Iterable[str], taken: Collection[str]) -> list[str]:
    """The keys of some columns in an output. A column named like one of the output's own keys is `column_NAME`."""
    return [f"column_{name}" if name in taken else name for name in columns]
