"""The picture itself, at a very low resolution."""

from typing import Annotated

from cbir.arrays import Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.options import Cells, per_axis
from cbir.descriptors.pooling import cell_means
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES, SpaceName, channels
from cbir.spelling import between


@descriptor("layout", metric="l2")
def layout(picture: Picture, space: SpaceName = "rgb", grid: Cells = (4,)) -> Vector:
    """The mean colour in each cell of a grid.

    The order is that of an image: row, column, channel.
    """
    means = cell_means(channels(picture, SPACES[space]), *per_axis(grid, 2, "grid"))
    return means.transpose(1, 2, 0).ravel()


@descriptor("tiny", metric="l2")
def tiny(picture: Picture, side: Annotated[int, between(1, 128)] = 32) -> Vector:
    """Torralba, Fergus and Freeman's tiny image: a square colour thumbnail."""
    return layout(picture, "rgb", (side,))
