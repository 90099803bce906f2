"""XMP's properties (ISO 16684-1), in one form whichever of RDF's spellings a program chose."""

from collections.abc import Container, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from cbir.images.tags.blocks import MOST_BYTES, text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_ARRAYS = {f"{_RDF}Seq": True, f"{_RDF}Bag": False, f"{_RDF}Alt": False}  # Whether the order matters.
_SYNTAX = {f"{_RDF}about", f"{_RDF}parseType", "about", "{http://www.w3.org/XML/1998/namespace}lang"}
PREFIXES = {  # A file may choose any prefix, so names are given the usual one.
    "http://cipa.jp/exif/1.0/": "exifEX",
    "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/": "iptcCore",
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": "iptcExt",
    "http://ns.adobe.com/camera-raw-settings/1.0/": "crs",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/exif/1.0/aux/": "aux",
    "http://ns.adobe.com/lightroom/1.0/": "lr",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://ns.adobe.com/tiff/1.0/": "tiff",
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://ns.adobe.com/xap/1.0/mm/": "xmpMM",
    "http://ns.adobe.com/xap/1.0/rights/": "xmpRights",
    "http://ns.adobe.com/xmp/note/": "xmpNote",
    "http://ns.microsoft.com/photo/1.2/": "MP",
    "http://ns.microsoft.com/photo/1.2/t/Region#": "MPReg",
    "http://ns.microsoft.com/photo/1.2/t/RegionInfo#": "MPRI",
    "http://ns.useplus.org/ldf/xmp/1.0/": "plus",
    "http://purl.org/dc/elements/1.1/": "dc",
    "http://www.metadataworkinggroup.com/schemas/regions/": "mwg-rs",
    _RDF[1:-1]: "rdf",
}


class Array(NamedTuple):
    """A list of values. Of a text in several languages, the default one comes first."""

    items: list["Value"]
    is_ordered: bool


Value: TypeAlias = str | Array | dict[str, "Value"]


def properties(packet: bytes, wanted: Container[str] | None = None) -> Iterator[tuple[str, Value]]:
    """The name, such as `dc:subject`, and the value of each property, or of those `wanted`."""
    root = _parse(packet)
    for rdf in [root] if root.tag == f"{_RDF}RDF" else root:
        if rdf.tag != f"{_RDF}RDF":
            raise ValueError("XML that is not XMP")
        for description in rdf:
            yield from _fields(description, wanted)


def _parse(packet: bytes) -> "Element":
    from xml.etree import ElementTree

    if len(packet) > MOST_BYTES:
        raise ValueError("too long to be XMP")
    xml = packet.decode("utf-16") if packet.startswith((b"\xff\xfe", b"\xfe\xff")) else text(packet)
    # XMP has no document type, and entities, which can expand without bound, are declared only there.
    if "<!DOCTYPE" in xml or "\0" in xml:
        raise ValueError("XML that is not XMP")
    try:
        return ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise ValueError(f"broken XML: {error}") from error


def _fields(element: "Element", wanted: Container[str] | None = None) -> Iterator[tuple[str, Value]]:
    """A structure's fields, which may be written as attributes or as elements."""
    for tag, value in element.items():
        if (wanted is None or _name(tag) in wanted) and tag not in _SYNTAX:
            yield _name(tag), value.strip()
    for child in element:
        if wanted is None or _name(child.tag) in wanted:
            yield _name(child.tag), _value(child)


def _value(element: "Element") -> Value:
    if len(element) == 1 and _SYNTAX.issuperset(element.keys()):
        inner = element[0]
        if inner.tag in _ARRAYS:
            items = sorted(inner, key=lambda item: "x-default" not in item.attrib.values())
            return Array([_value(item) for item in items], _ARRAYS[inner.tag])
        if inner.tag == f"{_RDF}Description":
            element = inner
    content = (element.text or "").strip()
    if not (fields := list(_fields(element))):
        return content
    if content:
        fields.append(("rdf:value", content))
    if len(structure := dict(fields)) < len(fields):
        return Array([{name: value} for name, value in fields], is_ordered=True)
    return structure["rdf:resource"] if list(structure) == ["rdf:resource"] else structure


@lru_cache(maxsize=4096)
def _name(tag: str) -> str:
    space, _, name = tag.lstrip("{").rpartition("}")
    space = space.rstrip("/") + "/" if not space.endswith("#") else space  # Windows leaves the slash out.
    return f"{PREFIXES[space]}:{name}" if space in PREFIXES else space + name
