"""Photobook's shape: the nodes of an elastic model of the outline, which the `modal-shape` metric deforms."""

import numpy as np

from cbir.arrays import Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.shape import SHAPE_SIZE
from cbir.descriptors.silhouette import outline, resampled
from cbir.images.picture import Picture
from cbir.metrics import Form

NODES = 33
_POINTS = 256


@descriptor(
    "modal-shape",
    metric="modal-shape",
    size=SHAPE_SIZE,
    form=Form(encoded=True, own="modal-shape"),
    invariant_to=INTENSITY_CHANGES,
)
def modal_shape(picture: Picture) -> Vector:
    """Photobook's shape: points round the object's outline, compared by the energy that bends one into the other.

    Returns (33, 2) x and y, flattened, at equal steps along the outline. Their mean is 0, and their RMS distance from
    it is 1. The outline is first smoothed to the 16 harmonics that 33 points determine, so the points between them can
    be recovered, and it does not matter where the first one lies. The number of points is our choice.

    With its own metric, it ignores the object's place, size, rotation and mirroring, and finds a bent shape nearer than
    a different one. `cbir methods object` says which pixels are the object.

    Sclaroff and Pentland, "Modal matching for correspondence and recognition", IEEE TPAMI 17(6), 1995.
    """
    points, _ = resampled(outline(picture) @ [1, 1j], _POINTS)
    harmonics = np.fft.fft(points)[np.r_[: NODES // 2 + 1, -(NODES // 2) : 0]]
    harmonics[0] = 0
    nodes = np.fft.ifft(harmonics / (np.linalg.norm(harmonics) or 1), norm="forward")
    return np.column_stack([nodes.real, nodes.imag]).ravel()
