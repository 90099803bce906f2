"""Generated pictures, and short ways to describe them, for the tests of the classic descriptors."""

import numpy as np
from PIL import Image

from cbir.descriptors import FAMILIES, Descriptor
from cbir.images.picture import Picture

CLASSIC = sorted(name for name, family in FAMILIES.items() if not family.learned)
RED, GREEN, BLUE, WHITE, BLACK = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255), (0, 0, 0)


def picture(rgb, **masks):
    return Picture(Image.fromarray(np.asarray(rgb, np.uint8)), **masks)


def vector(text, rgb, **masks):
    return Descriptor(text)(picture(rgb, **masks))


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def flat(color, height=12, width=12):
    return np.full((height, width, 3), color, np.uint8)


def scene(height=60, width=84, seed=0):
    """Ramps, discs, stripes and grain. Integers make it the same with every NumPy and processor."""
    y, x = np.indices((height, width))
    rgb = np.stack(
        [30 + 190 * x // width, 200 - 150 * y // height, 60 + 120 * (x + y) // (height + width)], 2
    )
    for disc in range(7):
        a, b, c = ((disc + 1 + 7 * seed) * prime % 211 for prime in (59, 101, 163))
        inside = (x - a * width // 211) ** 2 + (y - b * height // 211) ** 2 < (
            height * (c + 150) // 1500
        ) ** 2
        rgb[inside] = (20 + b, 20 + c, 20 + a)
    rgb[(x + 2 * y) % 9 < 3] -= 15 * (y > height // 2)[(x + 2 * y) % 9 < 3, None]
    grain = (x * x * 31 + y * y * 17 + x * y * 7)[..., None] * np.array([3, 5, 11]) % 13 - 6
    return (rgb + grain).clip(0, 255).astype(np.uint8)


def rgb64(rgb):
    """The bin of each pixel in 4×4×4 RGB."""
    return np.asarray(rgb, int) // 64 @ [16, 4, 1]
