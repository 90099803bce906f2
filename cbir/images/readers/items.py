"""The tables in a HEIF or AVIF file's `meta` box, which describe its items (ISO/IEC 23008-12 and 14496-12).

An item is a picture, a tile of one, a thumbnail, or metadata.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cbir.images.readers.scanning import IsoBox, iso_boxes

_CODECS = frozenset({b"hvcC", b"av1C"})  # The properties of items that are coded as HEVC or AV1.


class Items:
    """What the libraries do not report. A broken table counts as empty, since the decoder will refuse the file.

    Attributes:
        primary: The kind and content of each property of the main picture, such as its colour space.
    """

    def __init__(self, content: bytes) -> None:
        self._content, self._file = content, io.BytesIO(content)
        self._meta: list[IsoBox] = []
        self._properties: dict[int, list[IsoBox]] = {}
        self.primary: list[tuple[bytes, bytes]] = []
        with suppress(LookupError):
            self._meta = self._inside(_first(b"meta", iso_boxes(self._file, 0, len(content))), skip=4)
            self._properties = dict(self._associations())
            box = _first(b"pitm", self._meta)
            properties = self._properties[int.from_bytes(content[box.start + 4 : box.end])]
            self.primary = [(box.kind, content[box.start : box.end]) for box in properties]

    def ends_of_picture_data(self) -> Iterator[int]:
        """Where in the file the data of each coded picture, tile and thumbnail ends."""
        number = self._number
        for table in (box for box in self._meta if box.kind == b"iloc"):
            self._file.seek(table.start)
            version, _flags = number(1), number(3)
            offset_size, length_size, base_size, index_size = (int(digit, 16) for digit in f"{number(2):04x}")
            id_size = 2 if version < 2 else 4
            for _ in range(number(id_size)):
                item, is_in_meta = number(id_size), version > 0 and number(2) != 0
                _reference, base, end = number(2), number(base_size), 0
                for _ in range(number(2)):  # The pieces that its data is stored in.
                    number(index_size if version > 0 else 0)
                    end = max(end, base + number(offset_size) + number(length_size))
                if not is_in_meta and any(box.kind in _CODECS for box in self._properties.get(item, ())):
                    yield end

    def _associations(self) -> Iterator[tuple[int, list[IsoBox]]]:
        """Each item's number and its properties."""
        number, boxes = self._number, self._inside(_first(b"iprp", self._meta))
        properties, table = self._inside(_first(b"ipco", boxes)), _first(b"ipma", boxes)
        self._file.seek(table.start)
        version, flags, _count = number(1), number(3), number(4)
        id_size, index_size = 4 if version else 2, 2 if flags & 1 else 1
        while self._file.tell() < min(table.end, len(self._content)):
            item = number(id_size)
            # The top bit says whether the property is essential, and the rest counts from 1.
            indices = [number(index_size) % (1 << 8 * index_size - 1) for _ in range(number(1))]
            yield item, [properties[index - 1] for index in indices if index]

    def _inside(self, parent: IsoBox, skip: int = 0) -> list[IsoBox]:
        return list(iso_boxes(self._file, parent.start + skip, min(parent.end, len(self._content))))

    def _number(self, size: int) -> int:
        return int.from_bytes(self._file.read(size))


def _first(kind: bytes, boxes: Iterable[IsoBox]) -> IsoBox:
    for box in boxes:
        if box.kind == kind:
            return box
    raise LookupError(kind)
