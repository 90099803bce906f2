"""Signatures, by which an index notices that a plug-in's descriptor has changed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from cbir import plugins
from cbir.arrays import Floats
from cbir.descriptors.base import Descriptor
from cbir.images.picture import Picture

_PROJECTIONS = 4


def signature(descriptor: Descriptor) -> tuple[float, ...]:
    """Some numbers that change when a descriptor's results do, so that an index never mixes two versions' vectors.

    Each group of four is a fixed random projection. The first group is of the test picture's vector, and the next two
    are of how two further pictures' vectors differ from it. The last is a hash of a plug-in file's code. It is used
    only where the pictures cannot tell versions apart, because the results are random or, as with a face detector, the
    same for all of them; otherwise it is 0.
    """

    def projected(picture: Picture) -> Floats | None:
        result, again = descriptor(picture), descriptor(picture)
        if descriptor.family.local_features:
            result = np.bincount(result["word"], minlength=1)
        elif not np.allclose(result, again, 1e-4, 1e-6):
            return None
        noise = np.random.RandomState(0)  # Unlike `default_rng`, its numbers are the same in every NumPy.
        return np.asarray(noise.standard_normal((_PROJECTIONS, len(result))) @ result)

    with plugins.blaming(descriptor.name, "a test picture"):
        first = projected(picture := descriptor.test_picture())
    numbers = np.zeros((4, _PROJECTIONS))
    if first is not None:
        numbers[0] = first
        for row, other in enumerate(_further_pictures(picture.width), 1):
            with suppress(Exception, SystemExit):  # A descriptor may be meant for pictures of one shape.
                numbers[row] = 0 if (its := projected(other)) is None else its - first
    if not numbers[1:].any() and (source := plugins.file_source(descriptor.family)):
        numbers[-1] = np.array([*_code_hash(source)]) * (1 + np.abs(numbers[0]).max())
    return tuple(numbers.ravel().tolist())


def _further_pictures(side: int) -> Iterator[Picture]:
    """Two pictures unlike the first: an upright one with gradients and grain, and a small, dark grey one."""
    y, x = np.mgrid[:side, : max(1, side * 2 // 3)]
    disc = (x - side // 4) ** 2 + (y - side // 3) ** 2 < side**2 // 30
    grain = np.random.RandomState(0).randint(0, 32, x.shape)
    tinted = np.dstack([255 - y * 90 // side, x * 250 // side + grain, np.where(disc, 220, grain)]).astype(
        np.uint8
    )
    yield Picture(Image.fromarray(tinted))
    corner = tinted[: max(1, side // 2), : max(1, side // 2), 2]
    yield Picture(Image.fromarray(corner // 4).convert("RGB"))


def _code_hash(source: bytes) -> bytes:
    """A hash that comments and layout do not change."""
    import ast
    from hashlib import shake_128

    return shake_128(ast.unparse(ast.parse(source)).encode()).digest(_PROJECTIONS)


def same_signature(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two signatures are of one version of a descriptor, by the test pictures that both cover."""
    if not (one and other):
        return not (one or other)
    rounding = 1e-5 * max(map(abs, one[:_PROJECTIONS]))
    for start in range(0, min(len(one), len(other)), _PROJECTIONS):
        ours, theirs = one[start : start + _PROJECTIONS], other[start : start + _PROJECTIONS]
        tolerance = max(1e-3 * max(map(abs, ours)), rounding)
        if any(abs(a - b) > tolerance for a, b in zip(ours, theirs, strict=True)):
            return False
    return True
