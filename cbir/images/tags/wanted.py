"""Reading only the tags that facts come from, out of a picture's blocks and its sidecars."""

import math
import os
import struct
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from cbir.images.tags import exif, iptc, xmp
from cbir.images.tags.blocks import BROKEN, MOST_BYTES, Block, Kind, text
from cbir.images.tags.exif import Table
from cbir.images.tags.values import capture_time, degrees, parse_degrees, place

Tags = dict[str, Any]
"""The wanted tags of one file, by name. Blank ones are left out."""

# Where each fact may be found, best first.
ORIGINAL_TIMES = ("DateTimeOriginal", "exif:DateTimeOriginal", "photoshop:DateCreated", "DateCreated")
DIGITIZED_TIMES = ("DateTimeDigitized", "exif:DateTimeDigitized", "xmp:CreateDate", "PNG Creation Time")
MAKES, MODELS = ("Make", "tiff:Make"), ("Model", "tiff:Model")
LENSES = ("LensModel", "exifEX:LensModel", "aux:Lens", "maker's lens")
CAPTIONS = ("dc:description", "Caption-Abstract", "ImageDescription", "PNG Description", "XPComment")
TITLES = ("dc:title", "ObjectName", "XPTitle", "PNG Title", "photoshop:Headline", "Headline")
KEYWORDS = ("dc:subject", "Keywords", "XPKeywords")
PEOPLE = ("iptcExt:PersonInImage", "iptcExt:PersonInImageWDetails", "mwg-rs:Regions", "MP:RegionInfo")
PLACES = ("place", "XMP place")
RATINGS = ("xmp:Rating", "Rating")

_XMP_GPS = ("exif:GPSLatitude", "exif:GPSLatitudeRef", "exif:GPSLongitude", "exif:GPSLongitudeRef")
_WANTED = frozenset().union(
    ORIGINAL_TIMES,
    DIGITIZED_TIMES,
    MAKES,
    MODELS,
    LENSES,
    CAPTIONS,
    TITLES,
    KEYWORDS,
    PEOPLE,
    RATINGS,
    _XMP_GPS,
)
_EXIF_TEXTS = {
    0x010E: "ImageDescription",
    0x010F: "Make",
    0x0110: "Model",
    0x9003: "DateTimeOriginal",
    0x9004: "DateTimeDigitized",
    0x9291: "fraction of DateTimeOriginal",
    0x9292: "fraction of DateTimeDigitized",
    0x9C9B: "XPTitle",
    0x9C9C: "XPComment",
    0x9C9E: "XPKeywords",
    0xA434: "LensModel",
}
_RATING = 0x4746
_EXIF_WANTED = frozenset({*_EXIF_TEXTS, *exif.EMBEDDED, _RATING, exif.GPS_TABLE})
_MAKERS_LENS = {"CANON": 0x0095, "NIKON": 0x0084, "OLYMP": 0x0203, "PANAS": 0x0051}  # By the make's start.
_OLYMPUS_EQUIPMENT = 0x2010
_NAMES_OF_PEOPLE = ("mwg-rs:Name", "MPReg:PersonDisplayName", "iptcExt:PersonName")


def read_block(block: Block, tags: Tags, depth: int = 0) -> None:
    """Add a block's wanted tags to `tags`, as far as they can be read."""
    kind, name, content = block
    try:
        if kind is Kind.EXIF:
            main = exif.first_table(content)
            _read_table(main, tags, depth)
            if exif.EXIF_TABLE in main.entries:
                _read_table(next(main.children(exif.EXIF_TABLE), main), tags, depth)
        elif kind is Kind.GPS:
            _read_gps(exif.first_table(content), tags)
        elif kind is Kind.XMP:
            _read_xmp(content[:], tags)
        elif kind is Kind.IPTC:
            _read_iptc(content[:], tags)
        elif kind is Kind.PHOTOSHOP and depth < 2:
            for resource in iptc.resources(content[:]):
                read_block(resource, tags, depth + 1)
        elif kind is Kind.TEXT and name in _WANTED:
            _put(tags, name, text(content[:]))
    except BROKEN:
        pass


def _put(tags: Tags, name: str, value: str) -> None:
    """Note a tag. Of a repeated one the first counts, unless it is a list."""
    if value := value.partition("\0")[0].strip():
        if name in KEYWORDS or name in PEOPLE:
            words = value.split(";") if name == "XPKeywords" else [value]
            tags.setdefault(name, []).extend(word.strip() for word in words if word.strip())
        elif name not in RATINGS:
            tags.setdefault(name, value)
        else:
            with suppress(ValueError):
                if -1 <= float(value) <= 5:
                    tags.setdefault(name, math.floor(float(value) + 0.5))


def _read_table(table: Table, tags: Tags, depth: int) -> None:
    for tag in _EXIF_WANTED.intersection(table.entries):
        entry = table.entries[tag]
        try:
            if tag in _EXIF_TEXTS:
                _put(tags, _EXIF_TEXTS[tag], table.text(entry))
            elif tag == _RATING:
                _put(tags, "Rating", str(table.numbers(entry)[0]))
            elif tag == exif.GPS_TABLE:
                for gps in table.children(tag):
                    _read_gps(gps, tags)
                    break
            else:
                read_block(table.embedded(entry), tags, depth + 1)
        except BROKEN:
            continue
    if exif.MAKER_NOTE in table.entries and "LensModel" not in tags:
        _read_makers_lens(table, tags)


def _read_gps(gps: Table, tags: Tags) -> None:
    entries = gps.entries
    latitude, longitude = (
        degrees(gps.numbers(entries[tag]), gps.text(entries[tag - 1]) if tag - 1 in entries else "")
        for tag in (2, 4)
    )
    if position := place(latitude, longitude):
        tags.setdefault("place", position)


def _read_makers_lens(table: Table, tags: Tags) -> None:
    """Before EXIF had a tag for the lens, makers put it in their own notes."""
    make = tags.get("Make", "")[:5].upper()
    if not (tag := _MAKERS_LENS.get(make)):
        return
    # Finding the note's table is slow, so look for the tag's bytes first: its number, and text or fractions.
    note, type = table.raw(table.entries[exif.MAKER_NOTE]), 5 if make == "NIKON" else 2
    if struct.pack("<2H", tag, type) not in note and struct.pack(">2H", tag, type) not in note:
        return
    maker = exif.maker_table(table)
    if maker and make == "OLYMP":
        maker = next(maker.children(_OLYMPUS_EQUIPMENT), None)
    if maker and make != "NIKON":
        _put(tags, "maker's lens", maker.text(maker.entries[tag]))
    elif maker and (numbers := maker.numbers(maker.entries[tag]))[0]:
        lengths, apertures = (
            "-".join(dict.fromkeys(f"{n:g}" for n in pair)) for pair in (numbers[:2], numbers[2:])
        )
        _put(tags, "maker's lens", f"{lengths}mm f/{apertures}")


def _read_xmp(packet: bytes, tags: Tags) -> None:
    packet = packet.partition(b"<?xpacket end")[0]  # Some programs leave rubbish after it.
    for name, value in xmp.properties(packet, _WANTED):
        for item in _people(value) if name in PEOPLE else _texts(value):
            _put(tags, name, item)
    if "exif:GPSLatitude" in tags:
        north, north_ref, east, east_ref = (tags.get(name, "") for name in _XMP_GPS)
        if position := place(parse_degrees(north, north_ref), parse_degrees(east, east_ref)):
            tags.setdefault("XMP place", position)


def _texts(value: xmp.Value) -> list[str]:
    if isinstance(value, xmp.Array):
        return [found for item in value.items for found in _texts(item)]
    return [value] if isinstance(value, str) else _texts(value.get("rdf:value", ""))


def _people(value: xmp.Value) -> list[str]:
    """The names in a list of people or of regions. A region may also be a pet, a barcode or the focus."""
    if isinstance(value, xmp.Array):
        return [name for item in value.items for name in _people(item)]
    if isinstance(value, str):
        return [value]
    if (regions := value.get("mwg-rs:RegionList") or value.get("MPRI:Regions")) is not None:
        return _people(regions)
    is_person = value.get("mwg-rs:Type", "Face") == "Face"
    return [name for key in _NAMES_OF_PEOPLE if is_person for name in _texts(value.get(key, ""))[:1]]


def _read_iptc(data: bytes, tags: Tags) -> None:
    time = ""
    for name, value, _ in iptc.datasets(data):
        if name in _WANTED:
            _put(tags, name, text(value))
        elif name == "TimeCreated":
            time = text(value)
    if capture_time(written := f"{tags.get('DateCreated')} {time}"):
        tags["DateCreated"] = written


def read_sidecar(path: bytes) -> Tags:
    """The wanted tags of an XMP or Takeout file; none if it cannot be read."""
    tags: Tags = {}
    with suppress(OSError, *BROKEN):
        # A named pipe would never open.
        if os.path.isfile(path) and os.path.getsize(path) <= MOST_BYTES:
            with open(path, "rb") as file:
                (_read_takeout if path.lower().endswith(b".json") else _read_xmp)(file.read(), tags)
    return tags


def _read_takeout(content: bytes, tags: Tags) -> None:
    """Google Takeout's JSON. Any other program's may have the same name, so no value's type is taken on trust."""
    import json

    record = json.loads(content)

    def put(name: str, value: object) -> None:
        if isinstance(value, str):
            _put(tags, name, value.encode(errors="replace").decode())

    wrong = suppress(TypeError, *BROKEN)
    with wrong:
        put("dc:description", record["description"])
    with wrong:
        for person in record["people"]:
            put("iptcExt:PersonInImage", person["name"])
    for key in "geoData", "geoDataExif":  # The first is the place as the user last set it.
        with wrong:
            if position := place(float(record[key]["latitude"]), float(record[key]["longitude"])):
                tags.setdefault("place", position)
    with wrong:
        utc = datetime(1970, 1, 1) + timedelta(seconds=int(record["photoTakenTime"]["timestamp"]))
        if time := capture_time(utc.isoformat()):
            tags["UTC"] = time
