"""Descriptors of an object's shape by its moments. `silhouette` says which pixels are the object."""

from functools import cache
from math import factorial

import numpy as np

from cbir.arrays import Floats, Ints, Vector
from cbir.descriptors.base import INTENSITY_CHANGES, descriptor
from cbir.descriptors.silhouette import central_moments, circularity, eccentricity_and_angle, polar
from cbir.images.picture import Picture

SHAPE_SIZE = 256

_HU_DEGREES = np.array([1, 2, 2, 2, 4, 3, 4])
_ZERNIKE_DEGREE = 8


@descriptor("hu", metric="l2", size=SHAPE_SIZE, invariant_to=INTENSITY_CHANGES)
def hu(picture: Picture) -> Vector:
    """Hu's seven moment invariants of the object's shape, which ignore its place, size and rotation.

    Returns each invariant's signed root of its own degree: 1, 2, 2, 2, 4, 3 and 4. That puts them on one scale, and is
    our choice. Mirroring changes the sign of the last. `cbir methods object` says which pixels are the object.

    Hu, "Visual pattern recognition by moment invariants", IRE Transactions on Information Theory 8(2), 1962.
    """
    import cv2

    invariants = cv2.HuMoments(central_moments(picture)).ravel()
    return np.asarray(np.sign(invariants) * np.abs(invariants) ** (1 / _HU_DEGREES))


@descriptor("qbic-shape", metric="scaled-l2", size=SHAPE_SIZE, invariant_to=INTENSITY_CHANGES)
def qbic_shape(picture: Picture) -> Vector:
    """QBIC's shape: the object's area, circularity, eccentricity, direction and moment invariants.

    Returns 12 numbers: its share of the picture; perimeter²/(4π·area); its eccentricity e; e²·cos 2θ and e²·sin 2θ for
    the angle θ of its major axis, so that 179° is near 0° and a disc has no direction; and `hu`. Those forms are our
    choice, as are Hu's invariants in place of Taubin's. It ignores only the object's place. `cbir methods object` says
    which pixels are the object.

    Niblack et al., "The QBIC project: querying images by content using color, texture, and shape", SPIE 1908, 1993.
    """
    area = central_moments(picture)["m00"] / (picture.width * picture.height)
    eccentricity, angle = eccentricity_and_angle(picture)
    direction = eccentricity**2 * np.array([np.cos(2 * angle), np.sin(2 * angle)])
    return np.concatenate([[area, circularity(picture), eccentricity], direction, hu(picture)])


@descriptor("zernike", metric="l2", size=SHAPE_SIZE, invariant_to=INTENSITY_CHANGES)
def zernike(picture: Picture) -> Vector:
    """The magnitudes of the object's Zernike moments, which ignore its place, size, rotation and mirroring.

    Returns 25 numbers: for each degree n up to 8, each order m up to n with n − m even. Each is (n + 1)/π times the
    magnitude of the mean of Rₙₘ(ρ)·e^(−imθ) over the object, where Rₙₘ is Zernike's radial polynomial. ρ is a pixel's
    distance from the centroid, divided by the greatest such distance, and θ is its angle. `cbir methods object` says
    which pixels are the object.

    Khotanzad and Hong, "Invariant image recognition by Zernike moments", IEEE TPAMI 12(5), 1990.
    """
    pixels = polar(picture)
    powers = np.ones((_ZERNIKE_DEGREE + 1, len(pixels.radii)), np.float32)
    for power in range(_ZERNIKE_DEGREE):
        np.multiply(powers[power], pixels.radii, out=powers[power + 1])
    coefficients, orders = _zernike_polynomials()
    by_power = pixels.moments(powers, _ZERNIKE_DEGREE + 1).T[orders]
    return np.asarray(np.abs(np.vecdot(coefficients, by_power)))


@cache
def _zernike_polynomials() -> tuple[Floats, Ints]:
    """The (25, 9) coefficients of the powers of ρ in (n + 1)/π times each radial polynomial, and each one's m."""
    pairs = [(n, m) for n in range(_ZERNIKE_DEGREE + 1) for m in range(n % 2, n + 1, 2)]
    coefficients = np.zeros((len(pairs), _ZERNIKE_DEGREE + 1))
    for row, (n, m) in zip(coefficients, pairs, strict=True):
        for s in range((n - m) // 2 + 1):
            below = factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s)
            row[n - 2 * s] = (n + 1) / np.pi * (-1) ** s * factorial(n - s) / below
    return coefficients, np.array(pairs)[:, 1]


@descriptor("region-shape", metric="l1", size=SHAPE_SIZE, invariant_to=INTENSITY_CHANGES)
def region_shape(picture: Picture) -> Vector:
    """MPEG-7's region shape: the object's angular radial transform, which ignores its place, size and rotation.

    Returns the magnitudes of the means of cos(πnρ)·e^(−imθ) over the object, for (12 m, 3 n), flattened and without the
    first, which is always 1. ρ is a pixel's distance from the centroid, divided by the greatest such distance, and θ is
    its angle. Mirroring changes nothing either. The standard also rounds each to 4 bits, so these are not its codes.
    `cbir methods object` says which pixels are the object.

    Bober, "MPEG-7 visual shape descriptors", IEEE TCSVT 11(6), 2001.
    """
    pixels = polar(picture)
    radial = np.cos(np.float32(np.pi) * np.arange(3, dtype=np.float32)[:, None] * pixels.radii)
    return np.abs(pixels.moments(radial, 12)).T.ravel()[1:]
