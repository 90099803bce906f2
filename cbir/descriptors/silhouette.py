"""Which pixels of a picture are the object, for the descriptors of shape.

The object is the query's `--mask`, or else the opaque part of a picture with transparency, unless that is only thin
lines. Otherwise it is the largest region that differs from the border's median colour, by Otsu's threshold, with its
holes filled. A flat picture is all object. These rules are our choice.

So give these descriptors one object, or its unbroken outline, with a plain margin all round it. They are of no use for
whole scenes.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Array, Bytes, Floats, Ints, Mask
from cbir.images.picture import Picture, shared


@shared
def silhouette(picture: Picture) -> Bytes:
    """An (H, W) plane that is 1 on the object, and never empty."""
    import cv2

    for given in picture.mask, _cut_out(picture):
        if given is not None and given.any() and not given.all():
            return np.asarray(given, np.uint8)
    planes = picture.planes
    border = np.hstack([planes[:, 0], planes[:, -1], planes[:, :, 0], planes[:, :, -1]])
    medians = np.sort(border, kind="stable")[:, border.shape[1] // 2]
    distances = np.zeros(planes.shape[1:], np.float32)
    for plane, median in zip(planes, medians, strict=True):
        distances += np.square(plane - np.float32(median))
    np.sqrt(distances, out=distances)
    if not (furthest := distances.max()):
        return np.ones(distances.shape, np.uint8)
    levels = (distances * (255 / furthest) + 0.5).astype(np.uint8)
    _, differs = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    filled = np.zeros(levels.shape, np.uint8)
    cv2.drawContours(filled, [_largest_outline(differs)], 0, 1, cv2.FILLED)
    return filled


def _cut_out(picture: Picture) -> Mask | None:
    """The opaque part, unless it is a line drawing: most of its pixels lie in no opaque 2×2 block.

    Reducing a picture leaves so thin a line opaque only here and there.
    """
    import cv2

    if picture.opaque is None:
        return None
    solid = cv2.morphologyEx(picture.opaque.astype(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    return picture.opaque if 2 * np.count_nonzero(solid) >= np.count_nonzero(picture.opaque) else None


def outline(picture: Picture) -> Floats:
    """The (N, 2) x and y of the pixels round the outside of the object, or of its largest piece, anticlockwise."""
    return _largest_outline(silhouette(picture))[:, 0].astype(np.float64)


def resampled(points: Array, count: int) -> tuple[Array, float]:
    """`count` points at equal steps along a closed outline of complex pixels, and its length."""
    # Without this smoothing, pixels' steps would lengthen the slanted sides.
    points = (np.roll(points, 1) + points + np.roll(points, -1)) / 3
    closed = np.append(points, points[0]) - points.mean()
    along = np.append(0, np.abs(np.diff(closed)).cumsum())
    return np.interp(np.arange(count) / count * along[-1], along, closed), along[-1]


def _largest_outline(plane: Array) -> Ints:
    import cv2

    outlines, _ = cv2.findContours(plane, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    # `contourArea` runs through the centres of the outline's pixels, so half of each of them is missing.
    return np.asarray(max(outlines, key=lambda each: cv2.contourArea(each) + len(each) / 2))


class Polar(NamedTuple):
    """The N pixels of the object, about its centroid."""

    radii: Floats
    """(N,) distances ρ, over the greatest."""
    turns: Array
    """(N,) complex e^(−iθ), or 0 at the centroid itself."""

    def moments(self, radial: Floats, orders: int) -> Array:
        """The complex (R, orders) means of R(ρ)·e^(−imθ), given the (R, N) values of radial functions R."""
        powers = np.ones((orders, len(self.turns)), np.complex64)
        for order in range(1, orders):
            np.multiply(powers[order - 1], self.turns, out=powers[order])
        return np.asarray(radial.astype(np.complex64) @ powers.T / len(self.turns), np.complex128)


@shared
def polar(picture: Picture) -> Polar:
    """The object's pixels in polar coordinates."""
    y, x = np.divmod(np.flatnonzero(silhouette(picture).view(bool)), picture.width)
    points = np.empty(len(x), np.complex64)
    points.real, points.imag = x - x.mean(), y.mean() - y
    radii = np.abs(points)
    return Polar(radii / (radii.max() or 1), points * (1 / np.maximum(radii, 1e-9)))


def eccentricity_and_angle(picture: Picture) -> tuple[float, float]:
    """Of the ellipse with the object's second moments. The angle of its major axis is from x towards y, in radians."""
    moments = central_moments(picture)
    total = moments["mu20"] + moments["mu02"]
    axis = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
    return (2 * abs(axis) / (total + abs(axis) or 1)) ** 0.5, float(np.angle(axis)) / 2


@shared
def central_moments(picture: Picture) -> dict[str, float]:
    """The object's moments, as `cv2.moments` names them."""
    import cv2

    return cv2.moments(silhouette(picture), binaryImage=True)


def circularity(picture: Picture) -> float:
    """Perimeter²/area, over the 4π of a disc. Both are of the outline, smoothed so that pixels' steps add no length."""
    points = outline(picture) @ [1, 1j]
    for _ in range(4):
        points = (np.roll(points, 1) + 2 * points + np.roll(points, -1)) / 4
    following = np.roll(points, -1)
    perimeter, area = np.abs(following - points).sum(), abs((points.conj() @ following).imag) / 2
    # The outline runs through the centres of pixels. Moving it out by half a pixel adds this much.
    return float((perimeter + np.pi) ** 2 / (area + perimeter / 2 + np.pi / 4) / (4 * np.pi))
