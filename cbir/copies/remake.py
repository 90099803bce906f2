"""Making a copy again from its supposed source: resized, sharpened, converted and compressed as the copy was.

How that was done is worked out on a sample. Nothing here judges the result; `rule` does.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import Array, Bytes, Floats, Ints
from cbir.copies.compression import compressor, spread_beyond_rounding
from cbir.copies.pixels import Frame, strips
from cbir.copies.resampling import FILTERS, LANCZOS, PICKING, Axis, Filter, along, from_light, to_light
from cbir.copies.sample import BLOCK, busiest_bands, without_margins
from cbir.images import color

_BLURS = 0.7, 1.4, 2.8  # Sharpening subtracts a mixture of blurs, and a softer filter adds one.
_NEGLIGIBLE = 0.05  # Grey levels, a sixth of the error of rounding to them.
_CLEARLY_NEARER = 0.9  # The share of the usual way's misfit that a rarer way must beat.


class Versions(NamedTuple):
    """One part of a picture in three ways."""

    copy: Array
    made: Array
    """The source, as it was just before the copy was compressed."""
    compressed: Array
    """That, compressed as the copy was."""


class Remake:
    """`copy`, made again from `source`. Both are turned as the copy's file stores it, where its blocks start.

    Attributes:
        sample: The luma of the busiest parts.
        nearest: The sample as it was made, blurred or sharpened to come as near to the copy as it can.
        gap: In the sample, the root mean square difference between the copy and what was made.
        noise: The same between what was made and its compression. In a true copy it is about `gap`.
        residual: The same between the copy and that compression. It is 0 if every step was matched exactly.
        contrast: The sample's range of levels.
        picks_pixels: Whether each new pixel is one of the source's, as with nearest-neighbour resizing.
        step: The width of a pixel of the copy, in those of the source.
        sharpening: How much of the finest blur was subtracted to match the copy, or 0 if none was.
    """

    def __init__(self, source: Frame, copy: Frame) -> None:
        self.source, self.copy = (frame.stored_as(copy.header.orientation) for frame in (source, copy))
        self.is_resized = source.shape != copy.shape
        self._filter, self._steps = LANCZOS, np.divide(self.source.shape, self.copy.shape)
        self._sharpening: Floats = np.zeros(len(_BLURS), np.float32)
        self._is_converted = self._is_linear = False

        # Fewer bands of a thumbnail, so that the source's part stays small.
        rows, columns, share = busiest_bands(self.copy, int(np.clip(24 / self._steps.max(), 1, 3)))
        wanted = without_margins(self.copy.take(rows, columns))
        made = self._fit_resizing(rows, columns, wanted) if self.is_resized else self._resized(rows, columns)
        if source.space != copy.space and source.mode != "CMYK":  # The profile was applied, or else dropped.
            ways, colors = (made, _to_srgb(made, source.space)), wanted[..., :3].astype(np.float32)
            errors = [np.square(without_margins(way)[..., :3] - colors).sum() for way in ways]
            self._is_converted = errors[1] < errors[0]
            made = ways[int(self._is_converted)]
        self._compressed = compressor(self.copy, _rounded(without_margins(made)), share)

        blurs = _Fit(_blurs(luma(made)))
        sample = self._finished(wanted, made)
        for _ in range(3 if self.is_resized else 0):
            # Compression blurs too, so only the blur that it leaves unexplained is the filter's.
            if blurs.nearest(unexplained := sample.copy - sample.compressed).std() < _NEGLIGIBLE:
                break
            self._sharpening += blurs.weights(unexplained)
            sample = self._finished(wanted, made)

        self.sample, self.picks_pixels = sample, self._filter in PICKING
        self.step, self.sharpening = float(self._steps.mean()), max(0.0, -float(self._sharpening[0]))
        self.nearest = sample.made + blurs.nearest(sample.copy - sample.made)
        self.gap = float((sample.copy - sample.made).std())
        self.noise = float((sample.compressed - sample.made).std())
        self.residual = float((sample.copy - sample.compressed).std())
        self.contrast = float(np.ptp(wanted.reshape(-1, wanted.shape[2]).T.copy(), axis=1).max())

    def strips(self) -> Iterator[tuple[int, slice, Versions]]:
        """The whole picture, a strip at a time, filled up to whole blocks.

        Strips overlap by a block. Each comes with the number of its first row, and the rows that are its own.
        """
        height, width = self.copy.shape
        down, across = -(-height // BLOCK), -(-width // BLOCK)
        columns = np.arange(across * BLOCK)
        for part in strips((down, across * BLOCK * BLOCK)):
            first, last = max(0, part.start - 1), min(down, part.stop + 1)
            rows = np.arange(first * BLOCK, last * BLOCK)
            made = self._resized(rows, columns)
            made = _rounded(
                self._sharpened(_to_srgb(made, self.source.space) if self._is_converted else made)
            )
            compressed = self._compressed(made[: height - rows[0], :width])
            filling = 0, len(rows) - len(compressed), 0, len(columns) - width
            compressed = np.asarray(cv2.copyMakeBorder(compressed, *filling, cv2.BORDER_REPLICATE))
            own = slice((part.start - first) * BLOCK, (part.stop - first) * BLOCK)
            yield first * BLOCK, own, Versions(self.copy.take(rows, columns), made, compressed)

    def _finished(self, wanted: Bytes, made: Array) -> Versions:
        """The sample's luma, with the sharpening as it stands."""
        made = _rounded(without_margins(self._sharpened(made)))
        return Versions(luma(wanted), luma(made), luma(self._compressed(made)))

    def _axes(self, rows: Ints, columns: Ints, steps: Floats) -> list[Axis]:
        return [
            Axis(wanted.clip(0, self.copy.shape[at] - 1), steps[at], self.source.shape[at])
            for at, wanted in enumerate((rows, columns))
        ]

    def _resized(self, rows: Ints, columns: Ints) -> Array:
        if not self.is_resized:
            return self.source.take(rows, columns)
        down, across = self._axes(rows, columns, self._steps)
        source_rows, source_columns = down.span(), across.span()
        matrix = across.matrix(self._filter, source_columns)
        narrowed = []
        for part in strips((len(source_rows), len(source_columns))):
            turned = cv2.transpose(self.source.take(source_rows[part], source_columns))
            narrowed.append(cv2.transpose(along(matrix, to_light(turned) if self._is_linear else turned)))
        resized = along(down.matrix(self._filter, source_rows), np.concatenate(narrowed))
        return from_light(resized) if self._is_linear else resized

    def _sharpened(self, pixels: Array) -> Array:
        if not self._sharpening.any():
            return pixels
        change = np.tensordot(self._sharpening, _blurs(luma(pixels)), 1)
        return cv2.add(pixels, cv2.merge([change] * 3 + [0 * change] * (pixels.shape[2] - 3)))

    def _fit_resizing(self, rows: Ints, columns: Ints, wanted: Bytes) -> Array:
        """Choose how to resize, and give the sample. Editors such as GIMP average light, and not the stored levels."""

        def fitted() -> Array:
            self._filter, self._steps = self._nearest_resizing(rows, columns, luma(wanted))
            return self._resized(rows, columns)

        def misfit(made: Array) -> float:
            plane = luma(made)
            return self._misfit(without_margins(plane), luma(wanted), _Fit(_blurs(plane)))

        made = fitted()
        if self._steps.min() > 1 and (usual := misfit(made)) > _NEGLIGIBLE:
            self._is_linear = True
            self._is_linear = misfit(self._resized(rows, columns)) < _CLEARLY_NEARER * usual
        return fitted() if self._is_linear else made

    def _nearest_resizing(self, rows: Ints, columns: Ints, wanted: Floats) -> tuple[Filter, Floats]:
        """The filter, and a new pixel's height and width, that come nearest to the luma of the copy's sample.

        A program that is given a factor, or reduces by whole blocks, rounds the new size but keeps to its factor. So
        the far edges may be up to a pixel from where the two sizes put them.
        """
        nominal, sides = np.divide(self.source.shape, self.copy.shape), np.array(self.copy.shape)
        spans = [axis.span() for axis in self._axes(rows, columns, nominal)]
        grey = cv2.transpose(cv2.cvtColor(self.source.take(*spans), cv2.COLOR_RGB2GRAY))
        source = to_light(grey) if self._is_linear else grey.astype(np.float32)

        def resized(filter: Filter, steps: Floats) -> Floats:
            return resized_once(filter._replace(widens=filter.widens and steps.max() > 1), *steps)

        @cache
        def resized_once(filter: Filter, *steps: float) -> Floats:
            down, across = self._axes(rows, columns, np.array(steps))
            made = along(down.matrix(filter, spans[0]), along(across.matrix(filter, spans[1]), source).T)
            return from_light(made) if self._is_linear else made

        def within_a_pixel(steps: Floats) -> Floats:
            return steps.clip(nominal * (1 - 1 / sides), nominal * (1 + 1 / sides))

        def refined(filter: Filter, steps: Floats) -> Floats:
            """One step of Gauss and Newton's method."""
            made, nudges = resized(filter, steps), np.diag(steps / sides / 10)
            fit = _Fit([*(10 * (resized(filter, steps + nudge) - made) for nudge in nudges), *_blurs(made)])
            return within_a_pixel(steps * (1 + fit.weights(wanted - without_margins(made))[:2] / sides))

        def misfit(filter: Filter, steps: Floats) -> float:
            return self._misfit(without_margins(resized(filter, steps)), wanted, blurs)

        fitted = refined(LANCZOS, nominal)
        has_drifted = (abs(fitted / nominal - 1) * sides).max() > 0.03
        fitted = refined(LANCZOS, fitted) if has_drifted else nominal
        blurs = _Fit(_blurs(resized(LANCZOS, fitted)))
        filter = min(FILTERS, key=lambda filter: misfit(filter, fitted))
        if not has_drifted:
            return filter, nominal
        exact, estimated = (
            min(choices, key=lambda steps: misfit(filter, steps))
            for choices in ((nominal, within_a_pixel(nominal.round())), (fitted, refined(filter, fitted)))
        )
        # An estimate has more freedom, so it must be clearly nearer.
        is_nearer = misfit(filter, estimated) < _CLEARLY_NEARER * misfit(filter, exact) - 0.01
        return filter, estimated if is_nearer else exact

    def _misfit(self, made: Floats, wanted: Floats, blurs: "_Fit") -> float:
        """How far a sample's luma is from the copy's, beyond what sharpening and compression explain."""
        sharpened = (made + blurs.nearest(wanted - made)).clip(0, 255)
        return min(spread_beyond_rounding(wanted - way, self.copy.steps) for way in (made, sharpened))


class _Fit:
    """Least squares with some terms, each of which has the sample's rows and columns."""

    def __init__(self, terms: list[Floats]) -> None:
        self._terms = np.array([without_margins(term).ravel() for term in terms])
        products = (self._terms @ self._terms.T).astype(np.float64)
        # Terms that are no larger than rounding errors get no weight.
        self._inverse = np.linalg.inv(products + np.eye(len(terms)) * self._terms.shape[1] / 100)

    def weights(self, wanted: Floats) -> Floats:
        return np.asarray(self._inverse @ (self._terms @ (wanted - wanted.mean()).ravel()), np.float32)

    def nearest(self, wanted: Floats) -> Floats:
        return np.reshape(self.weights(wanted) @ self._terms, wanted.shape)


def luma(pixels: Array) -> Floats:
    return np.asarray(cv2.cvtColor(pixels.astype(np.float32, copy=False), cv2.COLOR_RGB2GRAY))


def _blurs(plane: Floats) -> list[Floats]:
    return [cv2.GaussianBlur(plane, (2 * int(3 * sigma) + 1,) * 2, sigma) - plane for sigma in _BLURS]


def _rounded(pixels: Array) -> Bytes:
    return pixels if pixels.dtype == np.uint8 else np.asarray(cv2.convertScaleAbs(np.maximum(pixels, 0)))


def _to_srgb(pixels: Array, space: color.ColorSpace) -> Array:
    converted = pixels.copy()
    converted[..., :3] = color.to_srgb(Image.fromarray(_rounded(pixels)[..., :3]), space)
    return converted
