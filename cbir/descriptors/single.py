"""Describing one image, outside any index."""

from cbir.arrays import Array
from cbir.descriptors import DEFAULT, Descriptor
from cbir.descriptors.base import check_size
from cbir.images.decode import ImageLike, load
from cbir.models import Weights, model_folders


def describe(
    image: ImageLike,
    descriptor: str = DEFAULT,
    *,
    size: int | None = None,
    weights: Weights = None,
) -> Array:
    """What an index would store for a path, a PIL image or an RGB array.

    That is a float32 vector or, for local features such as `keypoints`, an array of records.

    Args:
        size: The longest side to which the image is first reduced; 0 keeps every pixel.
        weights: A folder, or several, with a pretrained model to use in place of a download.
    """
    chosen = Descriptor.checked(descriptor, model_folders(weights))
    return chosen(load(image, chosen.family.size if size is None else check_size(size)))
