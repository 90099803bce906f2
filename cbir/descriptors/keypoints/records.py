"""What `keypoints` stores for a picture: a thumbnail, and for each keypoint a record of 20 bytes."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Mask
from cbir.descriptors.keypoints.sift import Keypoints
from cbir.descriptors.keypoints.vocabulary import Codes

RECORD = np.dtype([("word", "<u2"), ("frame", "u1", 4), ("head", "<u8"), ("tail", "<u4")])
"""`frame` holds x, y, size, and angle with handedness. `head` and `tail` are the signature."""

SIDE = 32
THUMBNAIL = np.dtype(
    [
        ("strong", "u1"),
        ("mean", "u1", 3),
        ("luma", "u1", (SIDE, SIDE)),
        ("chroma", "u1", (8, 8, 2)),
    ]
)
"""The number of strong keypoints (at most 255), the mean Y, Cb and Cr, and the picture squeezed to a square."""

_STEPS_AN_OCTAVE = 16


class Frames(NamedTuple):
    """Where N keypoints are. A point is the complex number x + iy; lengths are in units of the longest side."""

    points: Array
    octaves: Floats
    """The base-2 logarithm of each size."""
    angles: Floats
    """In radians."""


def extent_of(size: tuple[int, int] | Array) -> Array:
    """A width and height, or an (N, 2) array of them, as points in units of the longest side."""
    sides = np.asarray(size, np.float64)
    return np.asarray((sides[..., 0] + 1j * sides[..., 1]) / sides.max(axis=-1))


def frames_of(keypoints: Keypoints, size: tuple[int, int]) -> Frames:
    """The frames of the keypoints of a picture of that width and height."""
    return Frames(
        keypoints.points @ (1, 1j) / max(size), np.log2(keypoints.sizes / max(size)), keypoints.angles
    )


def pack_keypoints(frames: Frames, codes: Codes, extent: Array) -> Array:
    records = np.empty(len(codes.words), RECORD)
    records["word"], records["head"], records["tail"] = codes.words, codes.heads, codes.tails
    numbers = [
        256 * frames.points.real / extent.real,
        256 * frames.points.imag / extent.imag,
        np.rint(-_STEPS_AN_OCTAVE * frames.octaves),
        np.rint(frames.angles * (64 / np.pi)) % 128 + 128 * codes.mirrored,
    ]
    records["frame"] = np.stack(numbers, axis=1).clip(0, 255)
    return records


def unpack_frames(packed: Bytes, extents: Array) -> tuple[Frames, Mask]:
    """The frames and handedness in (N, 4) `frame` fields, given the extent of each one's picture."""
    x, y = (packed[:, :2].T + 0.5) / 256
    octaves, angles, mirrored = unpack_shapes(packed)
    return Frames(x * extents.real + 1j * y * extents.imag, octaves, angles), mirrored


def unpack_shapes(packed: Bytes) -> tuple[Floats, Floats, Mask]:
    """The octaves, angles and handedness in (N, 4) `frame` fields."""
    octaves = packed[:, 2] * np.float32(-1 / _STEPS_AN_OCTAVE)
    return octaves, (packed[:, 3] & 127) * np.float32(np.pi / 64), packed[:, 3] >= 128


def thumbnail_of(image: Image.Image, strong: int) -> Array:
    """One `THUMBNAIL`."""
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR).convert("YCbCr")
    thumbnail, pixels = np.zeros((), THUMBNAIL), np.asarray(small)
    thumbnail["strong"], thumbnail["mean"] = min(strong, 255), pixels.mean(axis=(0, 1)).round()
    thumbnail["luma"], thumbnail["chroma"] = pixels[..., 0], np.asarray(small.reduce(SIDE // 8))[..., 1:]
    return thumbnail
