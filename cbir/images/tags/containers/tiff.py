"""A TIFF file: its tags, and the data in it that is not its pages' pixels."""

from collections.abc import Iterator

from cbir.images.tags.blocks import PIXELS, TRAILER, Block, Kind, View, leftovers
from cbir.images.tags.exif import EXIF_TABLE, GPS_TABLE, INTEROP_TABLE, SUB_TABLES, Table, first_table

_SUBFILE_TYPE, _PHOTOMETRIC, _SAMPLES, _EXTRA_SAMPLES = 254, 262, 277, 338
_OFFSETS_AND_LENGTHS = ((273, 279), (324, 325), (513, 514))  # Of strips, tiles, and an old-style JPEG.
_COLORS = {0: 1, 1: 1, 3: 1, 4: 1, 5: 4}  # How many samples each photometric interpretation takes, if not 3.


def blocks(data: View) -> Iterator[Block]:
    yield Block(Kind.EXIF, "TIFF tags", data)
    yield PIXELS
    end = 0
    for page in first_table(data).chain():
        layers = [table for first in page.children(SUB_TABLES) for table in first.chain()]
        for table in page, *layers:
            is_layer = table is not page and not _is_reduced(table)
            if is_layer or _has_extra_channels(table):
                for span in _pixels(table):
                    yield Block(Kind.OTHER, "layers" if is_layer else "extra channels", data.part(*span))
            end = max(end, _end(table))
    yield from leftovers(TRAILER, data, [(0, end)])


def _is_reduced(table: Table) -> bool:
    return table.integers(_SUBFILE_TYPE) == [1]


def _has_extra_channels(table: Table) -> bool:
    """Whether there are samples beyond colour and transparency, such as infrared, which decoders drop."""
    colors = _COLORS.get(max(table.integers(_PHOTOMETRIC), default=2), 3)
    has_alpha = table.integers(_EXTRA_SAMPLES)[:1] != [0]
    return max(table.integers(_SAMPLES), default=1) > colors + has_alpha


def _pixels(table: Table) -> Iterator[tuple[int, int]]:
    for offsets, lengths in _OFFSETS_AND_LENGTHS:
        for start, length in zip(table.integers(offsets), table.integers(lengths), strict=False):
            yield start, start + length


def _end(page: Table) -> int:
    """Where the last thing that belongs to a page ends."""
    tables = [page, *page.children(EXIF_TABLE), *page.children(GPS_TABLE)]
    tables += [interop for table in tables for interop in table.children(INTEROP_TABLE)]
    spans = [*_pixels(page), *(span for table in tables for row in table.rows if (span := table.span(row)))]
    ends = [table.end + (8 if table.is_big else 4) for table in tables]
    return max(ends + [stop for _, stop in spans])
