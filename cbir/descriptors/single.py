"""Describing one image, outside any index."""

from cbir.arrays import Vector
from cbir.descriptors import DEFAULT, Descriptor
from cbir.descriptors.base import check_size
from cbir.images.decode import ImageLike, load


def describe(image: ImageLike, descriptor: str = DEFAULT, *, size: int | None = None) -> Vector:
    """The float32 vector that an index would store for a path, a PIL image or an RGB array.

    `size` is the longest side to which the image is first reduced; 0 keeps every pixel.
    """
    chosen = Descriptor.checked(descriptor)
    return chosen(load(image, chosen.family.size if size is None else check_size(size)))
