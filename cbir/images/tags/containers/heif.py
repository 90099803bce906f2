"""The items of a HEIF or AVIF file (ISO/IEC 23008-12): pictures, their tiles and thumbnails, and metadata."""

from collections.abc import Iterator

from cbir.images.items import Items, Property
from cbir.images.tags.blocks import PIXELS, Block, Kind, View, label, leftovers
from cbir.images.tags.containers.boxes import as_blocks, boxes, exif_block

_TABLES = frozenset(b"hdlr dinf pitm iinf iloc iref iprp idat grpl".split())
_CODING = frozenset(
    b"hvcC av1C ispe pixi colr irot imir clap pasp auxC clli mdcv amve a1op a1lx lsel rloc".split()
)
_ALPHA = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")


def blocks(data: View) -> Iterator[Block]:
    top = list(boxes(data))
    content = {box.code: box.content for box in reversed(top)}[b"meta"]
    items, meta = Items(content[:]), list(boxes(content.part(4)))
    tables, places = {box.code: box.content for box in meta}, dict(items.places())

    def parts(item: int) -> list[View]:
        source = data if places[item].is_in_file else tables[b"idat"]
        return [
            source.part(start, start + length if length else None) for start, length in places[item].parts
        ]

    others = set(places)
    for item, kind, description in items.kinds():
        if item in places and (kind == b"Exif" or b"\0application/rdf+xml" in description):
            others.discard(item)
            if sum(map(len, parts(item))) > len(data):
                raise ValueError("an item is longer than its file")
            whole = b"".join(part[:] for part in parts(item))
            yield exif_block(whole) if kind == b"Exif" else Block(Kind.XMP, "XMP", whole)
    for box in top:
        if box.code not in (b"ftyp", b"meta", b"mdat"):
            yield from as_blocks(box)
    yield PIXELS

    properties = boxes({box.code: box.content for box in boxes(tables[b"iprp"])}[b"ipco"])
    for box in [*meta, *properties]:
        if box.code not in _TABLES | _CODING:
            yield from as_blocks(box)
    for item in sorted(others - _main_picture(items)):
        for part in parts(item):
            yield Block(Kind.OTHER, "gain map, depth map or further picture", part)
    used = [span for place in places.values() if place.is_in_file for span in place.parts]
    for box in top:
        if box.code == b"mdat":
            inside = [(at - box.start, at - box.start + (length or len(data))) for at, length in used]
            yield from leftovers(f"video or other data in the {label(box.code)} box", box.content, inside)


def _main_picture(items: Items) -> set[int]:
    """The items that are the primary picture, its thumbnails and transparency, and their tiles."""
    transparent = {item for item, properties in items.properties() if any(map(_is_alpha, properties))}
    references, found = list(items.references()), {items.primary}
    for _ in range(3):  # The longest path is to a tile of a thumbnail's transparency.
        for kind, source, targets in references:
            if kind == b"dimg" and source in found:
                found.update(targets)
            elif (kind == b"thmb" or source in transparent) and found.intersection(targets):
                found.add(source)
    return found


def _is_alpha(box: Property) -> bool:
    kind, content = box
    return kind == b"auxC" and content[4:].partition(b"\0")[0] in _ALPHA
