"""Following an object through a sequence of frames, by mean shift.

Comaniciu, Ramesh and Meer, "Kernel-based object tracking", IEEE TPAMI 25(5), 2003.
"""

import math
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cbir.arrays import Floats, Ints, Mask
from cbir.descriptors.pooling import count, normalized
from cbir.errors import UsageError
from cbir.images.decode import ImageLike
from cbir.search.backprojection import COLORS, Box, Location, Scene, Target

_MOST_SHIFTS = 20
_STILL = 0.1  # A shift of fewer pixels ends the search.
_ZOOMS = (1, 1.05, 1 / 1.05, 1.1, 1 / 1.1)
_LOST = 0.5  # A window's Bhattacharyya coefficient with the model when a quarter of it is the object.


class Window(NamedTuple):
    """A box by its centre, in fractional pixels of a reduced frame. Its kernel is the ellipse through its corners.

    The paper's ellipse lies inside the box. That can fit wholly within an object of one colour, and then never moves.
    """

    x: float
    y: float
    width: float
    height: float

    @staticmethod
    def around(box: Box) -> "Window":
        return Window(box.left + box.width / 2, box.top + box.height / 2, box.width, box.height)

    def box(self, rows: int, columns: int) -> Box:
        """The nearest whole pixels that lie in the frame."""
        (left, width), (top, height) = _span(self.x, self.width, columns), _span(self.y, self.height, rows)
        return Box(left, top, width, height)

    def kernel(self, rows: int, columns: int) -> Floats:
        """Each pixel's weight max(0, 1 − r²), where r is 1 on the ellipse."""
        across = (np.arange(columns) + 0.5 - self.x) / self.width
        down = (np.arange(rows) + 0.5 - self.y) / self.height
        return np.asarray((1 - 2 * np.add.outer(down**2, across**2)).clip(0))


def track(model: ImageLike, frames: Iterable[ImageLike]) -> Iterator[Location]:
    """Follow the object that fills `model`, or that its transparency cuts out, and give its place in each frame.

    The first frame is searched as by `locate`. In each later one, the box moves by mean shift from where it was, so
    it stays on the same object among others of the same colours, and it may grow or shrink by a tenth. Where that
    leaves it on little of the object, the whole frame is searched again.
    """
    if isinstance(frames, str | bytes | os.PathLike):
        raise UsageError("track needs a sequence of frames; for one scene, use locate")
    target = Target(model)
    whole = Window.around(Box(0, 0, *target.colors.shape[::-1]))
    wanted = _histogram(target.colors, whole.kernel(*target.colors.shape), target.opaque)
    window, shape = whole, (0, 0)
    for frame in frames:
        scene, likeness = Scene(frame, target), -1.0
        if scene.colors.shape == shape:
            window = _resized(scene, target, mean_shift(scene.colors, wanted, window))
            likeness = _likeness(scene.colors, wanted, window)
        if likeness < _LOST:
            found = Window.around(scene.best_box())
            # The window stays where a hidden object was last seen, unless another place matches far better.
            if likeness < 0 or _likeness(scene.colors, wanted, found) > max(2 * likeness, _LOST / 2):
                window = found
        shape = scene.colors.shape
        yield scene.location(window.box(*shape))


def mean_shift(colors: Ints, wanted: Floats, window: Window) -> Window:
    """The window, moved uphill over (H, W) bin numbers to where its histogram is most like `wanted`.

    Each step goes to the centroid of the window's pixels, weighted by √(wanted/present) for their colours.
    """
    for _ in range(_MOST_SHIFTS):
        kernel = window.kernel(*colors.shape)
        rows, columns = np.nonzero(kernel)
        inside = colors[rows, columns]
        present = np.bincount(inside, kernel[rows, columns], len(wanted))
        weights = np.sqrt(wanted[inside] / present[inside])
        if not (total := weights.sum()):
            break
        last, window = (
            window,
            window._replace(x=weights @ columns / total + 0.5, y=weights @ rows / total + 0.5),
        )
        if math.dist(last[:2], window[:2]) < _STILL:
            break
    return window


def _resized(scene: Scene, target: Target, window: Window) -> Window:
    """The size at which the box's colours are most like the target's.

    Every box inside an object of one colour scores the same, so the largest wins a tie.
    """

    def merit(each: Window) -> tuple[float, float]:
        box = each.box(*scene.colors.shape)
        likeness = float(np.sqrt(scene.histogram(box) * target.histogram).sum())
        return likeness, likeness * box.width * box.height

    zoomed = (window._replace(width=window.width * zoom, height=window.height * zoom) for zoom in _ZOOMS)
    return max(zoomed, key=merit)


def _likeness(colors: Ints, wanted: Floats, window: Window) -> float:
    """The Bhattacharyya coefficient of the window's histogram with `wanted`: 1 for the same, 0 for no shared colour."""
    return float(np.sqrt(wanted * _histogram(colors, window.kernel(*colors.shape))).sum())


def _histogram(colors: Ints, kernel: Floats, mask: Mask | None = None) -> Floats:
    return normalized(count(colors, COLORS.size, mask, kernel), "l1")


def _span(centre: float, length: float, limit: int) -> tuple[int, int]:
    """The first pixel and the number of pixels, at least one, of a stretch within 0..limit."""
    start = min(max(0, round(centre - length / 2)), limit - 1)
    return start, max(1, min(limit, round(centre + length / 2)) - start)
