"""Vector quantisation: each pixel goes to the nearest of a list of colours."""

import re
from functools import cache
from itertools import product

import numpy as np

from cbir.arrays import Floats, Ints
from cbir.images.picture import Picture
from cbir.images.quantizers import Quantizer
from cbir.images.spaces import Space, channels

MAX_COLORS = 1024
NAMED = {
    "vga": "000000-c0c0c0-808080-ffffff-800000-ff0000-800080-ff00ff-"
    "008000-00ff00-808000-ffff00-000080-0000ff-008080-00ffff",
    "web": "-".join(map("".join, product(["00", "33", "66", "99", "cc", "ff"], repeat=3))),
}
_NEIGHBOURS = 8
_PIXELS_AT_ONCE = 1024


def canonical(text: str) -> str:
    """The one spelling of a codebook: its name if it has one, and else its colours as six hex digits each."""
    words = [word.strip().removeprefix("#") for word in NAMED.get(text, text).split("-")]
    if not all(re.fullmatch("([0-9a-f]{3}){1,2}", word) for word in words):
        raise ValueError(
            f"it must be {', '.join(NAMED)}, or hex colours joined by -, such as ff0000-ffffff-000000"
        )
    words = [word if len(word) == 6 else "".join(2 * digit for digit in word) for word in words]
    if not 2 <= len(set(words)) == len(words) <= MAX_COLORS:
        raise ValueError(f"it must list 2 to {MAX_COLORS} colours, each once")
    text = "-".join(words)
    return next((name for name, colors in NAMED.items() if colors == text), text)


class Codebook(Quantizer):
    """Buckets round the colours of a `canonical` text, by Euclidean distance in a colour space."""

    def __init__(self, space: Space, text: str) -> None:
        words = np.frombuffer(bytes.fromhex(NAMED.get(text, text).replace("-", "")), np.uint8).reshape(-1, 3)
        self._space, self.size = space, len(words)
        self._points = space.points(space.convert(words.T)).T.astype(np.float64)

    def assign(self, picture: Picture) -> Ints:
        pixels = self._space.points(channels(picture, self._space)).reshape(self._points.shape[1], -1).T
        # The nearest word has the greatest p·w − |w|²/2. The slope outweighs rounding, so that the
        # first of two equally near words wins.
        offsets = (self._points**2).sum(axis=1) / 2 + 1e-11 * np.arange(self.size)
        nearest = [
            (pixels[start : start + _PIXELS_AT_ONCE] @ self._points.T - offsets).argmax(axis=1)
            for start in range(0, len(pixels), _PIXELS_AT_ONCE)
        ]
        return np.concatenate(nearest).reshape(picture.height, picture.width)

    def colors(self) -> Floats:
        return self._points

    def near(self, bucket: int) -> Ints:
        distances = ((self._points - self._points[bucket]) ** 2).sum(axis=1)
        return np.sort(np.argsort(distances, kind="stable")[: 1 + min(_NEIGHBOURS, self.size // 4)])


@cache
def codebook(space: Space, text: str) -> Codebook:
    """The one `Codebook` of these colours."""
    return Codebook(space, text)
