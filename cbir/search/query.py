"""What a user asks."""

from collections.abc import Sequence
from typing import NamedTuple

from cbir.images.decode import ImageLike

_DRAWN = 512

Example = ImageLike | int
"""An image, a 1-D vector, or a row of the index."""


class Query(NamedTuple):
    """A query. Places are in pixels of the full-size, upright picture."""

    image: Example | None = None
    region: tuple[int, int, int, int] | None = None
    """Search with this part of the image: x, y, width, height."""
    mask: ImageLike | None = None
    """Search with the part of the image where this is white or, if it has transparency, opaque."""
    at: tuple[int, int] | None = None
    """Compare only the colour at this point, and its neighbouring buckets."""
    color: str | None = None
    """Search by colours instead of an image, such as `#c33:60,navy:40` or `skyblue@top,green@bottom`."""
    like: Sequence[Example] = ()
    unlike: Sequence[Example] = ()

    def drawing(self) -> ImageLike | None:
        """What a report shows for this query: its painted colours, or the part of its image that it asks about."""
        from cbir.images import selection
        from cbir.search import colors

        if self.color is not None:
            return colors.paint(colors.read_colors(self.color)).image
        image = self.like[0] if self.image is None else self.image
        if isinstance(image, int):
            return None
        if self.region is None and self.mask is None:
            return image
        return selection.Selection(image, self.region, self.mask).picture(_DRAWN).image
