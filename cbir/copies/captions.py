"""What someone wrote into a picture's metadata: captions, keywords, ratings and people's names."""

import math
from collections.abc import Iterator
from xml.etree import ElementTree

from PIL import Image, IptcImagePlugin

from cbir.images.decode import opened
from cbir.images.formats import open_reader
from cbir.images.metadata import named_tags
from cbir.images.readers.base import DECODER_ERRORS

_EXIF = ("ImageDescription", "UserComment", "XPTitle", "XPSubject", "XPComment", "XPKeywords", "Rating")
_PNG = ("Title", "Description")
_XMP = frozenset(
    {
        "title",
        "description",
        "subject",
        "Headline",
        "Rating",
        "Label",
        "Regions",
        "RegionInfo",
        "PersonInImage",
    }
)
_IPTC = ((2, 5), (2, 25), (2, 105), (2, 120))  # Title, keywords, headline and caption.
# No rating, a language, and an empty comment's encoding.
_BLANKS = ("", "0", "x-default", "ASCII", "UNICODE")


def read_captions(path: str) -> frozenset[str]:
    """The texts in a file's EXIF, XMP, IPTC and PNG fields, whichever field holds each."""
    with opened(path) as file:
        reader = open_reader(file, math.inf)
        image = Image.Image()
        if reader.format in ("JPEG", "PNG"):
            image = Image.open(file)
            getattr(image, "text", None)  # This finds what a PNG keeps after its pixels.
        elif reader.format not in ("RAW", "JXL"):
            image = reader.open()
        info, exif, iptc = image.info, named_tags(reader.exif), _iptc_texts(image)
    values = [*map(exif.get, _EXIF), *map(info.get, _PNG), *_xmp_texts(info.get("xmp")), *iptc]
    texts = (
        value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
        for value in values
        if value
    )
    return frozenset(text.strip("\0 \n\t") for text in texts).difference(_BLANKS)


def _iptc_texts(image: Image.Image) -> list[bytes]:
    try:
        fields = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    except DECODER_ERRORS:
        return []
    values = (fields.get(key, []) for key in _IPTC)
    return [text for value in values for text in (value if isinstance(value, list) else [value])]


def _xmp_texts(packet: bytes | None) -> Iterator[str | bytes]:
    """The values of the properties in `_XMP`, which may be elements or attributes. A broken packet counts whole."""
    if not packet:
        return
    try:
        root = ElementTree.fromstring(packet.rstrip(b"\0"))
    except (ElementTree.ParseError, ValueError, LookupError):
        yield packet
        return
    for element in root.iter():
        yield from (value for name, value in element.items() if name.rpartition("}")[2] in _XMP)
        if element.tag.rpartition("}")[2] in _XMP:
            for part in element.iter():
                yield from (part.text or "", *part.attrib.values())
