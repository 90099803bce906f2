"""Where the parts of a JPEG file lie (ITU-T T.81, annex B), and the metadata among them."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from cbir.images.readers.scanning import find, length, read_at

APP1, APP2, RESTARTS, SCAN, END = 0xE1, 0xE2, 0xDD, 0xDA, 0xD9
FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
TABLES = frozenset({0xC4, 0xCC, 0xDB, RESTARTS})
_VIDEO = re.compile(rb"ftyp(?<=\0\0\0.ftyp)", re.DOTALL)

_BETWEEN_SCANS = TABLES | {SCAN, 0xFE, *range(0xE0, 0xF0)}
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Restart markers are part of a scan's data.
# Where there are restart markers, libjpeg passes over a corrupt byte that looks like a reserved marker.
_DEFINED_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_EXIF, _XMP, _ICC = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"


def header_segments(file: IO[bytes]) -> Iterator[bytes]:
    """Each segment, with its marker and length, up to the first scan's. Stray bytes between them are left out."""
    file.seek(2)
    while len(head := file.read(4)) == 4:
        if head[0] != 0xFF or not 0xC0 <= head[1] < 0xFF or 0xD0 <= head[1] <= END:
            file.seek(find(file, _MARKER, file.tell() - 3, length(file)))
            continue
        yield head + file.read(max(0, int.from_bytes(head[2:]) - 2))
        if head[1] == SCAN:
            return
    raise EOFError("it ends before its picture data")


def info_of(segments: list[bytes]) -> dict[str, bytes]:
    """The metadata, as in a PIL image's `info`. EXIF and a profile may each fill several segments."""
    info: dict[str, bytes] = {}
    profile = []
    for segment in segments:
        if segment[1] == APP1 and segment.startswith(_EXIF, 4):
            info["exif"] = info.get("exif", _EXIF) + segment[4 + len(_EXIF) :]
        elif segment[1] == APP1 and segment.startswith(_XMP, 4):
            info["xmp"] = segment[4 + len(_XMP) :]
        elif segment[1] == APP2 and segment.startswith(_ICC, 4):
            profile.append(segment[4 + len(_ICC) :])  # Each part starts with its number and their count.
    if profile and list(min(profile)[1:2]) == [len(profile)]:
        info["icc_profile"] = b"".join(part[2:] for part in sorted(profile))
    return info


class Scans(NamedTuple):
    start: int
    """Where the last scan's data starts."""
    end: int
    is_closed: bool
    """Whether the end marker follows."""
    are_all_there: bool
    """Whether every coefficient of every component has a scan that gives its last bit."""


def follow_scans(
    file: IO[bytes], first: int, components: bytes, is_progressive: bool, has_restarts: bool
) -> Scans:
    """Follow the markers from the first scan's to the end of the picture's data."""
    size = length(file)
    missing = {(component, coefficient) for component in components for coefficient in range(64)}
    at = data_start = first
    marker = _DEFINED_MARKER if has_restarts else _MARKER
    while (at := find(file, marker, at, size)) < size and missing:
        head = read_at(file, at, 18)
        if head[1] not in _BETWEEN_SCANS:
            break
        at += 2 + int.from_bytes(head[2:4])
        if head[1] == SCAN and at <= size:
            low, high, bits = read_at(file, at - 3, 3) if is_progressive else (0, 63, 0)
            if not bits & 0x0F:
                missing -= {(each, k) for each in head[5 : 5 + 2 * head[4] : 2] for k in range(low, high + 1)}
            data_start = at
    if (video := find(file, _VIDEO, data_start, at)) < at:  # A motion photo's, which starts with its length.
        return Scans(data_start, video - 4, False, not missing)
    return Scans(data_start, at, read_at(file, at + 1, 1) == bytes([END]), not missing)
