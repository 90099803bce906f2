"""`blend`, the default descriptor: colour and texture histograms and a small network, projected to 128 numbers.

`fitting/blend` fits its weights, and says how. Pictures are described in batches, because NumPy's cost for each call
would otherwise rival the arithmetic. So `blend` itself only gives the (96, 96, 3) pixels for `_describe_batch`.
"""

from functools import cache, reduce
from pathlib import Path

import numpy as np
import xxhash
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Ints, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blend.network import LAYERS, OUTPUT_SIDE, SIDE, Network
from cbir.descriptors.lbp import NEIGHBORS, binary_patterns, halved, uniform_bins
from cbir.images.picture import Picture
from cbir.images.quantizers import HSV166

DIMENSIONS = 128
WEIGHTS_FILE = Path(__file__).with_name("learned.npy")
COLOR_QUERY_FILE = Path(__file__).with_name("colors.npy")

_PATTERN_BINS = 35
_RATIO_EDGES = (-600, -200, -50, 50, 200, 600)  # In thousandths of a natural logarithm.
BLOCKS = {
    "network": LAYERS[-1].channels,
    "luma patterns": _PATTERN_BINS,
    "luma patterns at half scale": _PATTERN_BINS,
    "luma patterns at quarter scale": _PATTERN_BINS,
    "colours by contrast": 3 * HSV166.size,
    "central colours": HSV166.size,
    "red-green patterns": _PATTERN_BINS,
    "yellow-blue patterns": _PATTERN_BINS,
    "colour ratios": (len(_RATIO_EDGES) + 1) ** 3,
}
"""The blocks of the 1,694 features, in order, and their lengths."""
GREY_FEATURES = sum(list(BLOCKS.values())[:4])
"""How many features, from the first, are of use in a grey picture."""

_BATCH = 64  # This bounds the memory in use, at about 15 MB.


def _describe_batch(squares: Bytes) -> Floats:
    """The (N, 128) unit vectors of (N, 96, 96, 3) pictures."""
    weights = _weights()
    found = features(squares, _network())
    vectors = unit((found - weights["mean"]) @ weights["axes"])
    # Grey pictures would all be near each other, so they get the vector predicted for the same scene in colour.
    grey = greyness(squares)[:, None]
    centred = found[:, :GREY_FEATURES] - weights["grey_mean"]
    predicted = unit(centred @ weights["grey_axes"] + weights["grey_bias"])
    return unit(grey * predicted + (1 - grey) * vectors)


@cache
def _weights() -> dict[str, Floats]:
    record = np.load(WEIGHTS_FILE)
    return {name: record[name].astype(np.float32) for name in record.dtype.names}


@cache
def _network() -> Network:
    return Network(_weights())


@cache
def _weights_hash() -> str:
    return xxhash.xxh3_64_hexdigest(WEIGHTS_FILE.read_bytes())


def _color_query(name: str, histogram: Vector) -> Vector:
    """The query vector for photos whose `hsv166` or `lch` histogram is like this one."""
    return unit(np.load(COLOR_QUERY_FILE)[name].astype(np.float32) @ np.sqrt(histogram))


@descriptor(
    "blend",
    metric="cosine",
    batch=_describe_batch,
    weights=_weights_hash,
    dimensions=DIMENSIONS,
    by_histogram=_color_query,
)
def blend(picture: Picture) -> Bytes:
    """Colour, texture and shape in 128 learned numbers: the best answers with nothing to download.

    The method is this project's own. The picture is squeezed to 96×96, and mirrored if its right half is the brighter,
    so that a picture and its mirror image get the same vector. Then 1,694 features are measured:

    - 512: the root mean square of each output channel of a six-layer network, with more weight at the centre.
    - 3 × 35: uniform local binary patterns of luma, at three scales.
    - 498: a histogram of `hsv166`'s colours for each of smooth, textured and edge pixels.
    - 166: a histogram of those colours in the central quarter of the picture.
    - 2 × 35: local binary patterns of red − green and of yellow − blue.
    - 343: a joint histogram of the Laplacians of log R, G and B.

    A fixed matrix projects the network's features and the histograms' square roots to 128 numbers of unit length, with
    those that vary most first. A grey picture goes through a second matrix, which predicts the vector that the scene
    would have in colour. A nearly grey one gets a mixture of the two. The weights are a 1.2 MB file in the package,
    fitted on Caltech-101 by `fitting/blend` in the repository. Nothing is learned from your collection, so indexes can
    be updated and merged. A picture's numbers can differ by a few millionths from one run to the next, through
    rounding.

    Edited copies of 500 Corel-1K photos were searched for among all 1,000 originals, where the median distance to the
    nearest other photo is 0.21. This is how often the original came first, how often in the first ten, and its median
    distance:

    - Mirrored: 100%, 100%, 0.002.
    - Half the width: 100%, 100%, 0.001. A quarter of the width: 100%, 100%, 0.024.
    - JPEG quality 30: 100%, 100%, 0.012.
    - Brightness × 1.3: 100%, 100%, 0.025. Brightness × 0.7: 99.8%, 100%, 0.052.
    - The top left 56% of the area: 96%, 99.8%, 0.108.
    - A quarter turn: 87%, 98%, 0.205.
    - Grey: 75%, 89%, 0.243.

    It recognises few kinds of object; for that, use `dinov2`. Pages of text, screenshots and line drawings look much
    alike at 96×96, and a larger `--size` adds nothing. Grey photos rank less well (an mAP of 0.61 on Corel-1K turned
    grey) and tend to find each other: in a collection that is half grey, 75% of a grey query's first ten results are
    grey. Sepia counts as colour.
    """
    square = picture.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    pixels = np.asarray(square)
    left, right = pixels.sum(axis=0, dtype=np.uint16).reshape(2, -1).sum(axis=1)
    return np.asarray(square.transpose(Image.Transpose.FLIP_LEFT_RIGHT)) if left < right else pixels


def features(squares: Bytes, network: Network) -> Floats:
    """The (N, 1694) features of (N, 96, 96, 3) pictures.

    Each of `BLOCKS` is the square root of amounts that sum to 1, so it has unit length.
    """
    batches = []
    for start in range(0, len(squares), _BATCH):
        batch = squares[start : start + _BATCH]
        blocks = [_energies(network(batch)), *histograms(batch)]
        batches.append(np.hstack([block / block.sum(axis=1, keepdims=True) for block in blocks]))
    return np.asarray(np.sqrt(np.concatenate(batches)), np.float32)


def greyness(squares: Bytes) -> Floats:
    """For each of (N, 96, 96, 3) pictures, 1 if it is grey and 0 if it is coloured.

    It falls evenly as the channels' RMS difference goes from 1 level to 3, so that JPEG noise causes no jump.
    """
    # The rounded mean colour of each 4×4 pixels: add four rows, and then four neighbouring pixels.
    rows = squares.reshape(-1, 4, SIDE * 3).sum(axis=1, dtype=np.uint16)
    sums = rows.reshape(-1, 4 * 3).astype(np.float32) @ np.tile(np.eye(3, dtype=np.float32), (4, 1))
    red, green, blue = np.floor(sums.T / 16 + 0.5).reshape(3, len(squares), -1)
    chroma = np.sqrt(np.mean((red - green) ** 2 + (green - blue) ** 2, axis=1) / 2)
    return np.asarray(np.clip((3 - chroma) / 2, 0, 1))


def unit(vectors: Floats) -> Floats:
    """Scale a vector, or each row, to length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _energies(maps: Floats) -> Floats:
    """The (N, channels) sums of squares of the network's maps, which are overwritten.

    Central cells weigh more, because subjects tend to be central and crops remove the edges.
    """
    line = np.exp(-0.7 * np.linspace(-1, 1, OUTPUT_SIDE, dtype=np.float32) ** 2)
    squares = np.square(maps, out=maps).reshape(len(maps), OUTPUT_SIDE**2, -1)
    return np.asarray(np.outer(line, line).ravel() @ squares + 1e-12)


def histograms(squares: Bytes) -> list[Floats]:
    """The (N, length) pixel counts of each of `BLOCKS` after the first, for (N, 96, 96, 3) pictures."""
    planes = np.moveaxis(squares, 3, 0).astype(np.int16, order="C")
    red, green, blue = planes
    luma = red + 2 * green + blue
    colors = _color_table().take((red >> 3 << 10) | (green >> 3 << 5) | (blue >> 3))
    centre = slice(SIDE // 4, -SIDE // 4)
    half_planes = halved(planes)
    red, green, blue = half_planes
    half_luma = red + 2 * green + blue
    return [
        _pattern_counts(luma, noise=8),
        _pattern_counts(half_luma, noise=32),
        _pattern_counts(halved(half_luma), noise=128),
        _counts(colors[:, 1:-1, 1:-1] + HSV166.size * _contrast(luma), 3 * HSV166.size),
        _counts(colors[:, centre, centre], HSV166.size),
        _pattern_counts(red - green, noise=8),
        _pattern_counts(red + green - 2 * blue, noise=16),
        _ratio_counts(half_planes),
    ]


def _counts(bins: Ints, length: int) -> Floats:
    """The (N, length) histograms of (N, H, W) bin numbers."""
    return np.array([np.bincount(each, minlength=length) for each in bins.reshape(len(bins), -1)], np.float32)


def _contrast(luma: Ints) -> Ints:
    """For each inner pixel, 0 if it is smooth, 1 if textured and 2 if on an edge."""
    slope = np.abs(luma[:, 1:-1, 2:] - luma[:, 1:-1, :-2]) + np.abs(luma[:, 2:, 1:-1] - luma[:, :-2, 1:-1])
    return np.asarray(np.add(slope > 40, slope > 160, dtype=np.int16))


def _pattern_counts(planes: Ints, noise: int) -> Floats:
    """Histograms of local binary patterns, in which a neighbour must be brighter by more than `noise`."""
    return np.asarray(_counts(binary_patterns(planes, noise + 1), 256) @ _pattern_bins())


def _ratio_counts(half_planes: Ints) -> Floats:
    """Joint histograms of the Laplacians of log R, G and B, as `ratio` has, from (3, N, H, W) sums of 4 pixels."""
    log = _log_table().take(half_planes)
    around = log[..., 2:, 1:-1] + log[..., :-2, 1:-1] + log[..., 1:-1, 2:] + log[..., 1:-1, :-2]
    laplacian = 4 * log[..., 1:-1, 1:-1] - around
    exceeded = [(laplacian > edge).view(np.uint8) for edge in _RATIO_EDGES]
    red, green, blue = reduce(np.add, exceeded).astype(np.int16)
    levels = len(_RATIO_EDGES) + 1
    return _counts((red * levels + green) * levels + blue, levels**3)


@cache
def _log_table() -> Ints:
    """Thousandths of the logarithm of each sum of four pixels. The offset keeps noise in shadows small."""
    return np.asarray(np.rint(1000 * np.log1p(np.arange(4 * 255 + 1) / 16)), np.int16)


@cache
def _pattern_bins() -> Floats:
    """The (256, 35) matrix that adds patterns into bins. A uniform one shares its bin with its mirror image.

    The weights fix the order of the bins: by the pattern read clockwise from the top, with the rest last.
    """
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    top, steps = NEIGHBORS.index((0, 1)), np.arange(8)
    seen, mirrored = (np.packbits(bits[:, (top + way * steps) % 8], axis=1)[:, 0] for way in (1, -1))
    uniform = uniform_bins() < uniform_bins().max()
    bins = np.unique(np.where(uniform, np.minimum(seen, mirrored), np.int16(256)), return_inverse=True)[1]
    return np.eye(_PATTERN_BINS, dtype=np.float32)[bins]


@cache
def _color_table() -> Array:
    """The `hsv166` bin of each colour of 5 bits a channel, by Pillow's 8-bit hue and saturation."""
    cube = np.moveaxis(np.indices((32, 32, 32), np.uint8) * 8 + 4, 0, -1).reshape(1, -1, 3)
    hue, saturation, value = np.asarray(Image.fromarray(cube).convert("HSV"), np.int16)[0].T
    return HSV166.bins_of((hue * 18 // 256).astype(np.uint8), saturation, np.int16(256), value)
