"""Generated pictures, and short ways to describe them, for the tests of the classic descriptors."""

import numpy as np
from PIL import Image

from cbir import metrics
from cbir.descriptors import FAMILIES, Descriptor
from cbir.images.picture import Picture
from cbir.metrics import Matrix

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


def stripes(period, degrees, side=128, contrast=100):
    """Grey waves whose brightness changes in a direction, from x towards y: 0° gives vertical stripes."""
    y, x = np.indices((side, side))
    along = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return grey(128 + contrast * np.sin(2 * np.pi * along / period))


def grey(levels):
    return np.rint(levels).astype(np.uint8)[..., None].repeat(3, axis=2)


def distances(text, queries, stored):
    """The table of a descriptor's own distances between two lists of its vectors."""
    descriptor, rows = Descriptor(text), Matrix(np.ascontiguousarray(np.transpose(stored), np.float32))
    metric = metrics.suitable(descriptor.metric, descriptor.form, text, [rows])
    return metric.table(np.array(queries, np.float32).astype(float), rows)


def rgb64(rgb):
    """The bin of each pixel in 4×4×4 RGB."""
    return np.asarray(rgb, int) // 64 @ [16, 4, 1]
