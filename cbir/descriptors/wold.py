"""Photobook's texture: Wold's decomposition into a periodic part and a random one."""

from functools import lru_cache

import numpy as np

from cbir.arrays import Floats, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.blocks import at_least, luma, standardized
from cbir.images.picture import Picture
from cbir.metrics import Form
from cbir.metrics.photobook import PEAKS

_REACHES = (2, 3, 4)
_LOBE = 3  # A wave's power falls in this many bins each way, under a Hann window.


@descriptor(
    "wold",
    metric="wold",
    form=Form(encoded=True, own="wold"),
    invariant_to=INTENSITY_CHANGES,
)
def wold(picture: Picture) -> Vector:
    """Photobook's texture: the peaks of the spectrum for what repeats, and an autoregression for what is random.

    Returns (10, 3) peaks and then (3, 5) autoregressions, flattened; a flat picture gives zeros. A texture that is
    turned or enlarged counts as another.

    A peak is its frequencies across and down, in cycles a pixel, and its share of the power. Using the spectrum of
    luma's gradient is our choice. The ten shares add up to nearly 1 for a periodic texture, and to little for a random
    one. The paper judges that from the autocorrelation, and also keeps only the peaks that are harmonics of one
    another.

    An autoregression predicts each pixel from its neighbours 2, 3 or 4 px away. Its numbers are the coefficients of the
    four pairs of opposite neighbours, and the deviation of what they leave unexplained.

    Liu and Picard, "Periodicity, directionality, and randomness: Wold features for image modeling and retrieval", IEEE
    TPAMI 18(7), 1996.
    """
    levels = standardized(luma(at_least(picture, 2 * max(_REACHES) + 1)))
    return np.concatenate([spectral_peaks(levels).ravel(), *(autoregression(levels, at) for at in _REACHES)])


def spectral_peaks(levels: Floats) -> Floats:
    """The (10, 3) strongest peaks in the power spectrum of an (H, W) plane's gradient. Unused rows are 0.

    The plane's own spectrum would not do, since in any photo the lowest frequencies are the strongest.
    """
    import cv2

    # The plane is padded towards a square, to sample both axes alike. A strip's short side is only doubled.
    height, width = (cv2.getOptimalDFTSize(min(max(levels.shape), 2 * length)) for length in levels.shape)
    window, gains = _window(*levels.shape), _gradient_gains(height, width)
    padded = np.zeros((height, width), np.float32)
    padded[: len(levels), : levels.shape[1]] = levels * window
    spectrum = np.asarray(cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT), np.float32)
    power = (spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2) * gains
    # A side that was padded has wider lobes.
    lobe = [round(_LOBE * width / levels.shape[1]) | 1, round(_LOBE * height / len(levels)) | 1]
    margin = max(lobe)
    wrapped = cv2.copyMakeBorder(power, margin, margin, margin, margin, cv2.BORDER_WRAP)
    highest = cv2.dilate(wrapped, np.ones((2 * lobe[1] - 1, 2 * lobe[0] - 1), np.uint8))
    inner = (slice(margin, -margin),) * 2
    rows, columns = np.divmod(np.flatnonzero(power == highest[inner]), width)
    # Each wave has two peaks, at opposite frequencies, unless it lies at the highest ones, where they coincide.
    places, opposites = rows * width + columns, -rows % height * width + -columns % width
    lobes = cv2.boxFilter(wrapped, -1, lobe, normalize=False)[inner][rows, columns]
    shares = lobes * (1 + np.sign(opposites - places)) / (power.sum() or 1)
    strongest = np.argsort(-shares, kind="stable")[: min(PEAKS, np.count_nonzero(shares > 0))]
    across, down = np.fft.fftfreq(width)[columns], np.fft.fftfreq(height)[rows]
    peaks = np.zeros((PEAKS, 3))
    peaks[: len(strongest)] = np.column_stack([across, down, shares])[strongest]
    return peaks


@lru_cache(maxsize=8)
def _window(height: int, width: int) -> Floats:
    """The (H, W) Hann window."""
    return np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]).astype(np.float32)


@lru_cache(maxsize=8)
def _gradient_gains(height: int, width: int) -> Floats:
    """The (H, W) factors that turn a plane's power spectrum into that of its gradient."""
    down, across = (np.sin(np.pi * np.fft.fftfreq(length)) ** 2 for length in (height, width))
    return np.asarray(np.add.outer(down, across), np.float32)


def autoregression(levels: Floats, reach: int) -> Vector:
    """How an (H, W) plane's pixels follow from their neighbours `reach` away, by least squares.

    Gives the coefficients of the four pairs of opposite neighbours (across, down, and on each diagonal), and the
    deviation of what they leave unexplained (Mao and Jain, 1992). The paper averages such fits over small windows.
    """
    height, width = levels.shape

    def shifted(down: int, across: int) -> Floats:
        top, left = reach * (1 + down), reach * (1 + across)
        return levels[top : top + height - 2 * reach, left : left + width - 2 * reach]

    pairs = [shifted(y, x) + shifted(-y, -x) for y, x in [(0, 1), (1, 0), (1, 1), (1, -1)]]
    columns = np.array([*pairs, shifted(0, 0)], np.float64).reshape(5, -1)
    products = columns @ columns.T / columns.shape[1]
    # Stripes make some neighbours equal, and the ridge then shares their coefficient out.
    coefficients = np.linalg.solve(products[:4, :4] + 1e-4 * np.eye(4), products[:4, 4])
    errors = np.append(coefficients, -1)
    return np.append(coefficients, np.sqrt(max(0, errors @ products @ errors)))
