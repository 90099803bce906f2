"""What a user asks."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cbir.images.decode import ImageLike
from cbir.search.results import Hit

Example = ImageLike | Hit | int
"""An image, a 1-D vector, a hit, or a row of the index."""
_DRAWN = 512


class Query(NamedTuple):
    """A query. Places are in pixels of the full-size, upright picture."""

    image: Example | None = None
    region: tuple[int, int, int, int] | None = None
    """Search with this part of the image: x, y, width, height."""
    mask: ImageLike | None = None
    """Search with the part of the image where this is white or, if it is cut out by transparency, opaque."""
    at: tuple[int, int] | None = None
    """Compare only the colour at this point, and its neighbouring buckets."""
    color: str | None = None
    """Search by colours instead of an image, such as `#c33:60,navy:40` or `skyblue@top,green@bottom`."""
    like: Example | Iterable[Example] = ()
    unlike: Example | Iterable[Example] = ()

    def drawing(self) -> ImageLike | None:
        """What a report shows for this query: its painted colours, or the part of its image that it asks about."""
        from cbir.images.selection import Selection
        from cbir.search import colors

        if self.color is not None:
            return colors.paint(colors.read_colors(self.color)).image
        image = plain(several(self.like)[0] if self.image is None else self.image)
        if isinstance(image, int):
            return None
        if self.region is None and self.mask is None:
            return image
        return Selection(image, self.region, self.mask).picture(_DRAWN).image


def plain(example: Example) -> ImageLike | int:
    """A hit as its path, and any kind of whole number as a row."""
    if isinstance(example, Hit):
        return example.path
    return int(example) if isinstance(example, np.integer) else example


def several(given: Any) -> list[Any]:
    """A list, where one example may stand for several: a path is not its letters, nor a picture its lines."""
    if isinstance(given, np.ndarray):
        return [given] if given.ndim == 3 or (given.ndim == 1 and given.dtype.kind == "f") else list(given)
    if isinstance(given, str | bytes | Hit | Query) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)
