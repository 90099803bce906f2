"""When, where and with what a picture was taken, and what people wrote about it."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import IO, Any, NamedTuple

from cbir.images.tags import wanted
from cbir.images.tags.blocks import BROKEN, PIXELS, Kind
from cbir.images.tags.containers import take_apart
from cbir.images.tags.values import capture_time, time_in_name
from cbir.images.tags.wanted import Tags


class Facts(NamedTuple):
    """What an index stores about a picture. What is unknown is None or empty.

    Attributes:
        taken: The time on the camera's clock, with no zone.
        camera: The maker and the model, such as `Apple iPhone 5`.
        latitude: In degrees, negative to the south.
        longitude: In degrees, negative to the west.
        rating: From 1 to 5 stars; 0 is "not rated" and -1 "rejected".
        format: Such as `jpeg`, `heic` or `dng`.
    """

    taken: datetime | None = None
    camera: str = ""
    lens: str = ""
    latitude: float | None = None
    longitude: float | None = None
    caption: str = ""
    keywords: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    rating: int | None = None
    format: str = ""


_RAW_SUFFIXES = frozenset(
    b"3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf rw2 rwl sr2 srw x3f".split()
)
_FORMATS = {"HEIF": "heic"}


def read_facts(file: IO[bytes], path: bytes, sidecars: Sequence[bytes] = ()) -> Facts:
    """Read a picture's facts. Whatever is broken is left unknown, and no pixels are decoded.

    Args:
        file: The open picture. Its position is left anywhere.
        path: Its path, whose name may hold a date.
        sidecars: The paths or names of its sidecars, as `sidecars_of` orders them. They overrule the picture.
    """
    format = ""
    own: Tags = {}
    try:
        format, blocks = take_apart(file)
        for block in blocks:
            if block is PIXELS:
                break
            if block.kind is not Kind.OTHER:
                wanted.read_block(block, own)
    except BROKEN:
        pass
    name = path.rpartition(os.sep.encode())[2]
    if format == "RAW":  # Many makers' formats are TIFF inside, and differ in nothing but the suffix.
        suffix = name.rpartition(b".")[2].lower()
        format = suffix.decode() if suffix in _RAW_SUFFIXES else "raw"
    format = _FORMATS.get(format) or format.lower()
    if not own and not sidecars:
        return Facts(time_in_name(name), format=format)
    paths = (
        sidecar if os.path.dirname(sidecar) else path.removesuffix(name) + sidecar for sidecar in sidecars
    )
    return _choose([*map(wanted.read_sidecar, paths), own], name, format)


def _choose(sources: list[Tags], name: bytes, format: str) -> Facts:
    """Each fact from the first source that has it."""

    def first(names: tuple[str, ...]) -> Any:
        for tags in sources:
            for key in names:
                if key in tags:
                    return tags[key]
        return None

    latitude, longitude = first(wanted.PLACES) or (None, None)
    return Facts(
        _taken(sources, name),
        _camera(first(wanted.MAKES) or "", first(wanted.MODELS) or ""),
        first(wanted.LENSES) or "",
        latitude,
        longitude,
        first(wanted.CAPTIONS) or first(wanted.TITLES) or "",
        _all_of(wanted.KEYWORDS, sources),
        _all_of(wanted.PEOPLE, sources),
        first(wanted.RATINGS),
        format,
    )


def _all_of(names: tuple[str, ...], sources: list[Tags]) -> tuple[str, ...]:
    """All the words of the first source that has any, so that one removed in a sidecar stays removed."""
    for tags in sources:
        if not tags.keys().isdisjoint(names):
            return tuple(dict.fromkeys(word for name in names for word in tags.get(name, ())))
    return ()


def _taken(sources: list[Tags], name: bytes) -> datetime | None:
    best = None
    for time in _tagged_times(sources):
        # Midnight usually means a date with no time of day. A less preferred tag may have the time.
        if best is None or time.date() == best.date():
            best = time
        if not _is_midnight(best):
            return best
    if best:
        return best
    # A time in the file's name is local, and so is preferred to Takeout's UTC. A bare date in the name is not.
    named, takeout = time_in_name(name), next((tags["UTC"] for tags in sources if "UTC" in tags), None)
    return named if named and not _is_midnight(named) else takeout or named


def _tagged_times(sources: list[Tags]) -> Iterator[datetime]:
    for names in wanted.ORIGINAL_TIMES, wanted.DIGITIZED_TIMES:
        for tags in sources:
            for name in names:
                if name in tags and (time := capture_time(tags[name], tags.get(f"fraction of {name}", ""))):
                    yield time


def _is_midnight(time: datetime) -> bool:
    return not (time.hour or time.minute or time.second)


def _camera(make: str, model: str) -> str:
    """The model, after the make unless it already names it, as `NIKON D40` by `NIKON CORPORATION` does."""
    brand = make.upper().split()
    is_named = not brand or model.upper().startswith(brand[0]) or model.upper().partition(" ")[0] in brand
    return model if is_named else f"{make} {model}".strip()
