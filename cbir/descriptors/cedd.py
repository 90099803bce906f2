"""Chatzichristofis's compact descriptors: histograms of 24 fuzzy colours for each of a few kinds of texture.

The rules for cutting blocks and for rounding are those that give LIRE's vectors.
"""

from functools import cache

import numpy as np

from cbir.arrays import Array, Floats, Ints, Vector
from cbir.descriptors.base import descriptor
from cbir.descriptors.blocks import at_least, edge_responses, tile_sums
from cbir.descriptors.pooling import normalized
from cbir.images.picture import Picture, shared
from cbir.images.spaces import hexcone
from cbir.metrics import Form

_HUE_FADES = ((5, 10), (35, 50), (70, 85), (150, 165), (195, 205), (265, 280), (315, 330))
"""The degrees over which red fades to orange, yellow, green, cyan, blue, magenta and red again."""

# The share of the histogram that each of the eight codes stands for, in millionths, by texture.
_CEDD_LEVELS = (
    (180.2, 23730.0, 61457.2, 113918.6, 179122.5, 260980.3, 341795.9, 554729.9),
    (209.3, 22490.6, 60250.9, 120705.8, 181128.1, 234132.1, 325660.6, 520702.2),
    *[(405.5, 4877.9, 10882.2, 18167.2, 27043.4, 38129.4, 52675.2, 79555.4)] * 2,
    *[(968.9, 10725.2, 24161.2, 41555.9, 62895.6, 93066.3, 136976.1, 262897.9)] * 2,
)
_FCTH_LEVELS = (
    (130.1, 9317.3, 22434.4, 43120.5, 83168.6, 101430.5, 174840.7, 224480.4),
    (130.1, 9317.3, 22434.4, 43120.5, 83168.6, 151430.5, 174840.7, 224480.4),
    *[(239.8, 17321.7, 39113.6, 69333.5, 79122.5, 90980.3, 161795.9, 184730.0)] * 4,
    *[(180.2, 23730.0, 41457.2, 53918.6, 69122.5, 81980.3, 91795.9, 124730.0)] * 2,
)


@descriptor("cedd", metric="tanimoto", size=256, form=Form(histogram=True))
def cedd(picture: Picture, quantized: bool = True) -> Vector:
    """The colour and edge directivity descriptor: 24 fuzzy colours for each of six kinds of edge.

    The picture is cut into a grid of 40×40 blocks, or 20×20 if it is small. A block counts for each kind of edge that
    is nearly as strong as its strongest. The kinds are none, undirected, horizontal, vertical, 45° and 135°. The
    colours are white, grey and black, and then seven hues, each light, pure and dark. They are fuzzy: a block may
    belong in part to several.

    Returns (6 kinds, 24 colours), flattened: codes from 0 to 7, or shares if not `quantized`. With `--size 0`, the
    codes equal LIRE's on 20 Corel-1K photos. The shares rank better: `cedd:quantized=false/hellinger` has a Corel-1K
    mAP of 0.520.

    Chatzichristofis and Boutalis, "CEDD: color and edge directivity descriptor", ICVS 2008.
    """
    shares = _cedd_shares(picture)
    return (_codes(shares, _CEDD_LEVELS) if quantized else shares).ravel()


@descriptor("fcth", metric="tanimoto", size=256, form=Form(histogram=True))
def fcth(picture: Picture, quantized: bool = True) -> Vector:
    """The fuzzy colour and texture histogram: 24 fuzzy colours for each of eight kinds of Haar energy.

    The colours are those of `cedd`. A block's kind says which of its undirected, vertical and horizontal Haar wavelet
    energies are high: they add 4, 2 and 1 to the kind's number.

    Returns (8 kinds, 24 colours), flattened: codes from 0 to 7, or shares if not `quantized`. With `--size 0`, the
    codes equal LIRE's on 20 Corel-1K photos.

    Chatzichristofis and Boutalis, "FCTH: fuzzy color and texture histogram", WIAMIS 2008.
    """
    shares = _fcth_shares(picture)
    return (_codes(shares, _FCTH_LEVELS) if quantized else shares).ravel()


@descriptor("jcd", metric="tanimoto", size=256, form=Form(histogram=True))
def jcd(picture: Picture, quantized: bool = True) -> Vector:
    """The joint composite descriptor: `cedd` and `fcth` merged into seven kinds of texture.

    Returns (7 kinds, 24 colours), flattened. The kinds are none, horizontal, 45°, vertical, 135°, both horizontal and
    vertical, and undirected. The kinds of `fcth` are first added in pairs, to leave out undirected energy. Where both
    descriptors then have a kind, it is their mean. `quantized` is passed to both. With `--size 0`, the numbers equal
    LIRE's on 20 Corel-1K photos.

    Chatzichristofis, Boutalis and Lux, "Selection of the proper compact composite descriptor for improving content
    based image retrieval", SPPRA 2009.
    """
    c, f = cedd(picture, quantized).reshape(6, 24), fcth(picture, quantized).reshape(2, 4, 24).sum(axis=0)
    return np.concatenate([(f[0] + c[0]) / 2, (f[1] + c[2]) / 2, c[4], (f[2] + c[3]) / 2, c[5], f[3], c[1]])


@shared
def _cedd_shares(picture: Picture) -> Floats:
    """The (6, 24) shares. The blocks are 40×40 from the top left, or 20×20 in a small picture."""
    picture = at_least(picture, 40)
    blocks = 40 if min(picture.image.size) >= 80 else 20
    width, height = (side // (2 * blocks) for side in picture.image.size)  # Of a quarter of a block.
    planes = picture.planes[:, : 2 * blocks * height, : 2 * blocks * width]
    sums = tile_sums(planes, width, height)
    responses = edge_responses(np.floor(_luma(sums) / (width * height)))[[4, 1, 0, 2, 3]].reshape(5, -1)
    strongest = responses.max(axis=0)
    present = (responses > np.outer([0.68, 0.98, 0.98, 0.98, 0.98], strongest)) & (strongest >= 14)
    colors = fuzzy_colors(tile_sums(sums, 2, 2).reshape(3, -1) / (4 * width * height))
    return normalized((np.vstack([strongest < 14, present]) @ colors.T).ravel(), "l1").reshape(6, 24)


@shared
def _fcth_shares(picture: Picture) -> Floats:
    """The (8, 24) shares. A block is a fortieth of each side of the picture, and at least 4 pixels."""
    picture = at_least(picture, 5)
    width, height = (max(side // 80 * 2, 4) for side in picture.image.size)
    planes = picture.planes[
        :, : (picture.height - 1) // height * height, : (picture.width - 1) // width * width
    ]
    means = _sixteenths(np.floor(_luma(planes)), width, height)
    vertical, horizontal, _, _, undirected = edge_responses(means)
    # LIRE keeps these in signed bytes, so the rare response above 127 wraps round.
    responses = np.array([undirected / 2, vertical, horizontal], np.int32).astype(np.int8)
    energies = np.sqrt(tile_sums(responses.astype(np.int32) ** 2, 2, 2).reshape(3, -1) / 4)
    highs = [_ramp(energy, 20, full) for energy, full in zip(energies, (90, 90, 80), strict=True)]
    first, second, third = (np.array([1 - high, high]) for high in highs)
    textures = np.minimum(np.minimum(first[:, None], second)[:, :, None], third).reshape(8, -1)
    colors = fuzzy_colors(tile_sums(planes, width, height).reshape(3, -1) / (width * height))
    return normalized((textures @ colors.T).ravel(), "l1").reshape(8, 24)


def _luma(planes: Array) -> Floats:
    """Luma, summed in float64 and in LIRE's order. Other rounding would floor some greys to another level."""
    red, green, blue = planes
    luma: Floats = 0.114 * blue
    luma += 0.587 * green
    luma += 0.299 * red
    return luma


def _sixteenths(values: Floats, width: int, height: int) -> Floats:
    """The means of 4×4 parts of each block of (H, W) values. The parts are cut at ⌊i·side/4⌋."""
    down, across = (np.eye(4).repeat(np.diff(np.arange(5) * side // 4), axis=1) for side in (height, width))
    sums = (down @ values.reshape(-1, height, values.shape[1])).reshape(-1, width) @ across.T
    pixels = np.outer(down.sum(axis=1), np.tile(across.sum(axis=1), values.shape[1] // width))
    return np.asarray((sums.reshape(-1, *pixels.shape) / pixels).reshape(-1, pixels.shape[1]))


def fuzzy_colors(rgb: Array) -> Floats:
    """The (24, N) memberships of (3, N) colours, floored: white, grey, black, then 7 hues × light, pure and dark."""
    red, green, blue = rgb = rgb.astype(np.uint8)
    arc, chroma, value = np.array(hexcone(rgb), np.float32)
    degrees = (60 * arc / np.maximum(chroma, 1)).astype(np.intp) - ((red < green) | (green < blue))
    saturation = np.floor(255 * chroma / np.maximum(value, 1))
    # A colour is partly of one hue and partly of the next, so only 12 of the 48 rules can apply.
    hue, fade = (table.take(degrees, mode="clip") for table in _hues())
    colored, lit, bright = _ramp(saturation, 10, 75), _ramp(value, 10, 75), _ramp(value, 180, 220)
    # The axes are low and high saturation; low, middle and high value; and the two hues.
    tones = np.minimum(
        np.array([1 - colored, colored])[:, None], [1 - lit, np.minimum(lit, 1 - bright), bright]
    )
    rules = np.minimum(tones[:, :, None], [1 - fade, fade])
    greys = rules[0, 2].sum(axis=0), rules[0, 1].sum(axis=0), rules[:, 0].sum(axis=(0, 1))
    by_hue = np.zeros((7, len(hue)), np.float32)
    by_hue[[hue, (hue + 1) % 7], np.arange(len(hue))] = rules[1, 1] + rules[1, 2]
    s, v = _ramp(saturation, 68, 188), _ramp(value, 68, 188)
    shades = np.minimum(1 - s, v), np.minimum(s, v), np.minimum(1 - s, 1 - v) + np.minimum(s, 1 - v)
    return np.vstack([greys, (by_hue[:, None] * shades).reshape(21, -1)])


@cache
def _hues() -> tuple[Ints, Floats]:
    """For each whole degree, its hue from 0 to 6, and how far that has faded to the next."""
    passed = np.sum([_ramp(np.arange(360), start, stop) for start, stop in _HUE_FADES], axis=0)
    return passed.astype(np.intp) % 7, (passed % 1).astype(np.float32)


def _ramp(values: Array, start: int, stop: int) -> Floats:
    return np.asarray(((values - start) / (stop - start)).clip(0, 1))


def _codes(shares: Floats, levels: tuple[tuple[float, ...], ...]) -> Floats:
    """The number of the nearest level to each of (textures, 24) shares."""
    nearest: Ints = np.abs(1e6 * shares[..., None] - np.array(levels)[:, None]).argmin(axis=2)
    return nearest.astype(np.float64)
