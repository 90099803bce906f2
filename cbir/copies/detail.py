"""Which of two copies has more real detail?

Neither more pixels nor more bytes means more detail: an enlarged, resaved or converted copy has both, and
shows nothing new. The test is to make one copy from the other. If enlarging or compressing the first gives the
second again, then the second holds nothing that the first lacks.

JPEG leaves a second clue: what has been through a table of quantisation steps changes little when it goes through
them again on the same 8×8 grid (Farid, "Exposing digital forgeries from JPEG ghosts", 2009).

All of this looks at one patch, where the picture is busiest.
"""

import io
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np
from PIL import Image, ImageOps

from cbir.arrays import Array, Floats
from cbir.copies.pixels import LOSSLESS, UNKNOWN_LOSS, Loss, equal_pixels, flattened, reductions, same_picture
from cbir.copies.spots import DCT, Tables
from cbir.images.frames import Header

Box = tuple[int, int, int, int]

_PATCH = 160
_GRID = 16  # JPEG's blocks of colour.
_ENLARGERS = (
    Image.Resampling.LANCZOS,
    Image.Resampling.BICUBIC,
    Image.Resampling.BILINEAR,
    Image.Resampling.NEAREST,
)


class Detail(IntEnum):
    """How much real detail one copy has, beside another."""

    LESS = -2
    SLIGHTLY_LESS = -1
    EQUAL = 0
    SLIGHTLY_MORE = 1
    """The other was probably made from it, and lost little."""
    MORE = 2


@dataclass
class Frame:
    """One decoded frame or page, upright and at full size, with the header of its file."""

    image: Image.Image
    header: Header

    @cached_property
    def tables(self) -> Tables:
        """A JPEG's quantisation tables, luminance first, turned as the image was. Other formats have none."""
        tables = [np.reshape(table, (8, 8)) for _, table in sorted((self.header.quantization or {}).items())]
        return [(table.T if self.header.orientation > 4 else table).ravel().tolist() for table in tables]

    @cached_property
    def loss(self) -> Loss:
        if self.header.quantization:
            return Loss.of_jpeg(self.tables[0])
        return LOSSLESS if self.header.lossless else UNKNOWN_LOSS

    @property
    def reversed_axes(self) -> tuple[bool, bool]:
        """Whether the file stores it from the right, and from the bottom. A JPEG's grid starts there."""
        return self.header.orientation in (2, 3, 6, 7), self.header.orientation in (3, 4, 7, 8)

    def on_grid(self, image: Image.Image) -> Image.Image:
        """An image of this picture, flipped so that the grid starts at the top left."""
        from_right, from_bottom = self.reversed_axes
        image = ImageOps.mirror(image) if from_right else image
        return ImageOps.flip(image) if from_bottom else image


def compare(one: Frame, other: Frame) -> Detail | None:
    """The detail of `one` beside `other`. None if they are different pictures, or if it cannot be told."""
    if _rank(other) > _rank(one):
        detail = compare(other, one)
        return None if detail is None else Detail(-detail)
    loss = Loss(*map(max, one.loss, other.loss))
    if equal_pixels(one.image, other.image):
        # The one that is stored more finely is the other, decoded and saved again.
        return Detail.EQUAL if one.loss == other.loss else Detail.SLIGHTLY_LESS
    if not same_picture(other.on_grid(one.image), other.on_grid(other.image), loss, other.tables):
        return None
    if one.image.size != other.image.size:
        return _compare_larger(one, other)
    if loss == LOSSLESS:
        return Detail.EQUAL  # They differ only in the colour of what is transparent.
    return _compare_finer(one, other)


def _rank(frame: Frame) -> tuple[int, bool, bool, int]:
    """Greater for more pixels, and then in this order: lossless, JPEG from fine to coarse, other formats."""
    tables = frame.tables
    return sum(frame.image.size), frame.header.lossless, bool(tables), -sum(tables[0] if tables else ())


def _compare_finer(fine: Frame, coarse: Frame) -> Detail | None:
    """The detail of `fine` beside `coarse`, which has its size, other pixels, and no higher `_rank`."""
    box = _busiest_patch(fine if fine.tables else coarse)
    ours, theirs = _Patch(fine.image.crop(box)), _Patch(coarse.image.crop(box))
    gap = ours.gap(theirs)
    if fine.tables and coarse.tables:
        return _compare_jpegs(fine.tables, coarse.tables, ours, theirs)
    if fine.tables:  # A JPEG, and a lossy format that does not state its quality.
        noise = theirs.noise(fine.tables)
        if gap > 0.4 * noise and theirs.gap_left(ours, fine.tables) < 0.45:
            # A very close conversion of the JPEG would also give it back when saved again.
            return Detail.SLIGHTLY_LESS if gap > 0.8 * noise else None
        # An export would differ by at least the noise of its own compression.
        if gap > 0.7 * noise and not _is_compressed_from(fine, coarse, box):
            return None
        if gap > 2 * noise:
            return Detail.MORE
        # Converting a wide gamut to sRGB would hide that the JPEG was made from the other.
        return None if coarse.header.wide_color and gap > 0.8 * noise else Detail.SLIGHTLY_MORE
    if fine.header.lossless:
        if coarse.tables:
            is_source = ours.explains(gap, coarse.tables) and not ours.is_edit_of(theirs, coarse.tables)
        else:
            is_source = _is_compressed_from(fine, coarse, box)
        return None if not is_source else Detail.MORE if gap > 1 else Detail.SLIGHTLY_MORE
    # Two formats of unknown quality: one that was made from the other has lost some of its fine texture.
    ratio = ours.textures()[0] / theirs.textures()[0]
    if ratio > 1.05 and _is_compressed_from(fine, coarse, box):
        return Detail.SLIGHTLY_MORE
    return Detail.SLIGHTLY_LESS if ratio < 0.95 and _is_compressed_from(coarse, fine, box) else None


def _is_compressed_from(source: Frame, copy: Frame, near: Box) -> bool:
    """Whether `source` has what compression took from `copy`, whose format does not state its quality.

    Otherwise `source` may be an export of `copy`. Compression weakens fine texture, most where the picture is busy,
    and what it loses cannot be worked out from what is left. But denoising leaves less texture, grain is as strong
    in flat parts, sharpening adds a multiple of the Laplacian, and a slight turn adds multiples of the gradients.
    """
    box = _patch_at(source, (near[0] + near[2]) / 2, (near[1] + near[3]) / 2, 3 * _PATCH)
    ours, theirs = _Patch(source.image.crop(box)), _Patch(copy.image.crop(box))
    # Artefacts pass for texture at the finest scale, and strong ones at the next too. Where the source is a coarse
    # JPEG, its grid has already shown that it was not saved from the copy.
    is_coarse = source.tables and ours.gap(theirs) > 2.5 and theirs.noise(source.tables) > 2
    if ours.textures()[1] < (0.995 if is_coarse else 1.004) * theirs.textures()[1]:
        return False
    luma = theirs.luma.astype(np.float32)
    lost, laplacian = ours.luma - luma, cv2.Laplacian(luma, -1)
    squares = lost * lost
    (across, down), (y, x) = cv2.spatialGradient(theirs.luma), np.indices(luma.shape, np.float32) / _PATCH
    edits = np.reshape([laplacian, down, across, x * down - y * across], (4, -1))
    overlaps = edits @ lost.ravel()
    if overlaps @ np.linalg.solve(edits @ edits.T + np.eye(4), overlaps) > 0.15 * squares.sum():
        return False
    if source.tables:  # An export would have this much from its own compression.
        squares -= (theirs.saved(source.tables).luma - luma) ** 2
    squares[abs(luma - 127.5) > 125] *= 2  # On black and white, half of any grain is clipped.
    activity = cv2.blur(abs(laplacian), (5, 5))
    low, high = np.percentile(activity[::4, ::4], [20, 80])
    busy, flat = squares[activity > high], squares[activity <= low]
    return bool(busy.size and busy.mean() > 1.5 * (max(0, flat.mean()) + 0.1))


def _compare_jpegs(fine: Tables, coarse: Tables, ours: "_Patch", theirs: "_Patch") -> Detail | None:
    """The detail of a JPEG with `fine` tables beside one whose tables are no finer, from the same patch of each."""
    gap = ours.gap(theirs)
    if fine[0] == coarse[0]:
        # Saving again changes a busy patch, but little. Two shots differ more there, and an edit not at all.
        if not 0 < gap <= 0.3 * ours.noise(fine) + 0.3:
            return None
        return Detail(int(ours.gap_left(theirs, coarse) < 0.5) - int(theirs.gap_left(ours, fine) < 0.5))
    noise = theirs.noise(fine)
    # Further than saving the coarse file with the fine tables could take it.
    is_far = gap > 1.6 * noise + 0.3
    if not is_far and gap and theirs.gap_left(ours, fine) < 0.6:
        return Detail.SLIGHTLY_LESS
    if not ours.explains(gap, coarse) or ours.is_edit_of(theirs, coarse):
        return None
    if is_far:  # Unless saving the finer comes no closer to the coarser: then what it adds may be grain.
        return Detail.MORE if ours.gap_left(theirs, coarse) < 0.85 else None
    is_source = gap > 1.15 * theirs.gap(theirs.saved(fine)) or ours.gap_left(theirs, coarse) < 0.2
    return Detail.SLIGHTLY_MORE if is_source else None


def _compare_larger(large: Frame, small: Frame) -> Detail | None:
    """Two copies of different sizes. The larger has more detail only if there is a sign that it was not enlarged."""
    box = _busiest_patch(small)
    theirs, ours = _Patch(small.image.crop(box)), _sampled(large.image, small.image.size, box)
    # Reducing a picture weakens its fine texture, and so does enlarging it: the weaker one is the copy.
    finest, fine = theirs.textures() / ours.textures()
    may_be_sharpened = False
    if finest > 0.4:
        enlargement = _Enlargement(large, small, box)
        if finest > 0.55 and enlargement.is_plain():
            return Detail.LESS
        if finest > 0.55 and small.tables and ours.gap(theirs) < 0.9 * ours.noise(small.tables):
            return None  # The larger bears the smaller's JPEG grid.
        may_be_sharpened = enlargement.is_filtered()
    if small.tables and ours.is_edit_of(theirs, small.tables):
        return None
    from_camera = "Model" in large.header.exif
    # The artefacts of a lossy format of unknown quality can pass for texture.
    margin = 0.6 if large.loss == UNKNOWN_LOSS and not from_camera else 1
    if not may_be_sharpened and ((finest < 0.92 * margin and fine < 1.01) or (margin == 1 and fine < 0.985)):
        return Detail.MORE
    # Some programs sharpen what they reduce, or leave aliasing in it.
    if from_camera and "Model" not in small.header.exif and finest < 1.3:
        return Detail.SLIGHTLY_MORE
    if small.loss == UNKNOWN_LOSS:
        return Detail.SLIGHTLY_MORE if finest < 0.97 * margin and not may_be_sharpened else None
    reduced = (_Patch(image.crop(box)) for image in reductions(large.image, small.image.size))
    return Detail.SLIGHTLY_MORE if any(patch.reproduces(theirs, small.tables) for patch in reduced) else None


class _Enlargement:
    """Was `large` made by enlarging `small`? Each usual filter is tried around `box` of `small`."""

    def __init__(self, large: Frame, small: Frame, box: Box) -> None:
        self._large, self._small = large, small
        scales = np.tile(np.divide(large.image.size, small.image.size), 2)
        x, y = (scales * box).reshape(2, 2).mean(axis=0)
        place = _patch_at(large, x, y, _PATCH * 3 // 5)
        self._patch = _Patch(large.image.crop(place))
        size, source = self._patch.image.size, tuple(np.minimum(place / scales, small.image.size * 2))
        self._tries = {kernel: _Patch(small.image.resize(size, kernel, source)) for kernel in _ENLARGERS}

    def is_plain(self) -> bool:
        """Whether enlarging alone gives the whole of `large`."""
        large, kernel = self._large, min(self._tries, key=lambda kernel: self._tries[kernel].gap(self._patch))
        return self._tries[kernel].reproduces(self._patch, large.tables) and same_picture(
            self._small.image.resize(large.image.size, kernel),
            large.image,
            Loss(*map(max, large.loss, (1, 0))),
            [],
        )

    def is_filtered(self) -> bool:
        """Whether enlarging and sharpening can give the patch, but for the noise of its own compression.

        Sharpening subtracts a blurred copy, so the patch is fitted by least squares with the tries and three blurs.
        """
        terms: list[Array] = [patch.luma.astype(np.float32) for patch in self._tries.values()]
        terms += [cv2.GaussianBlur(terms[0], (0, 0), sigma) for sigma in (0.7, 1.4, 2.8)]
        inner = np.zeros(self._patch.luma.shape, bool)  # The blurs are wrong at the edges.
        inner[4:-4, 4:-4] = True
        unclipped = inner & (cv2.inRange(np.asarray(self._patch.image), (4,) * 3, (251,) * 3) > 0)
        samples = np.array([term[unclipped] for term in terms], np.float64)
        weights = np.linalg.solve(
            samples @ samples.T + np.eye(len(terms)), samples @ self._patch.luma[unclipped]
        )
        fitted = np.tensordot(weights, terms, 1).clip(0, 255)
        errors = fitted - self._patch.luma
        error = min((errors[part].std() for part in (inner, unclipped) if part.sum() > 200), default=np.inf)
        tables = self._large.tables
        noise = _Patch(Image.fromarray(fitted.round().astype(np.uint8))).noise(tables) if tables else 0
        return bool(error <= np.hypot(1.3 * noise, 1.5))


class _Patch:
    """Part of a picture, which starts on a JPEG's grid. Gaps and noise are root mean squares of luminance."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image if image.mode == "L" else flattened(image, "gray")
        self.luma = np.asarray(self.image.convert("L"))

    def gap(self, other: "_Patch") -> float:
        return float(cv2.norm(self.luma, other.luma) / self.luma.size**0.5)

    def textures(self) -> Floats:
        """The strength of the finest texture, and of that about twice as coarse. The constants stand for rounding."""
        edges = cv2.Laplacian(self.luma, cv2.CV_32F)
        bands = cv2.Laplacian(edges, cv2.CV_32F), cv2.GaussianBlur(edges, (3, 3), 0)
        return np.hypot([cv2.norm(band) / edges.size**0.5 for band in bands], (7, 0.3))

    def noise(self, tables: Tables) -> float:
        """The error that JPEG gives such a picture. The grid is moved by half a block, so no earlier saving shows."""
        blocks, steps = self._blocks(4, 4), np.array(tables[0], np.float32).clip(1)
        if not blocks.size:
            return 0
        saved = np.rint((np.rint(blocks @ DCT.T / steps) * steps) @ DCT).clip(-128, 127)
        return float(cv2.norm(saved, blocks) / blocks.size**0.5)

    def saved(self, tables: Tables, subsampling: str = "4:2:0") -> "_Patch":
        self.image.save(file := io.BytesIO(), "JPEG", qtables=tables, subsampling=subsampling)
        return _Patch(Image.open(file, formats=["JPEG"]))

    def gap_left(self, copy: "_Patch", tables: Tables) -> float:
        """The share of the gap to `copy` that is left once this is saved with these tables.

        It is near 0 if `copy` was made in that way, and near 1 or more if not.
        """
        gap = self.gap(copy) + 1e-3
        share = self.saved(tables).gap(copy) / gap
        return share if share < 0.2 else min(share, self.saved(tables, "4:4:4").gap(copy) / gap)

    def reproduces(self, copy: "_Patch", tables: Tables) -> bool:
        """Whether saving this gives `copy`: as a JPEG with these tables, or without loss if there are none."""
        gap = self.gap(copy)
        if not tables:
            return gap < 0.3
        noise = self.noise(tables)
        return 0.8 * noise <= gap <= 1.3 * noise and self.gap_left(copy, tables) < 0.5

    def is_edit_of(self, jpeg: "_Patch", tables: Tables) -> bool:
        """Whether this bears the grid of a JPEG with these tables, and yet does not give it when saved.

        Then it was made from that JPEG, and what it adds is sharpening or grain.
        """
        # A frequency that JPEG rounded to 0 stays near 0 through sharpening, which moves the others off their steps.
        on_grid, sideways, *off_grid = (self._zeros(tables, *at) for at in ((0, 0), (4, 0), (1, 1), (4, 4)))
        # Lines of text can fall in step with the grid too, but a move along them changes nothing.
        has_zeros = on_grid > max(1.06 * max(off_grid), sideways) + 0.015
        has_grid = has_zeros or self.gap(self.saved(tables)) < 0.8 * self.noise(tables)
        return has_grid and self.gap_left(jpeg, tables) > 0.5

    def explains(self, gap: float, tables: Tables) -> bool:
        """Whether saving this with these tables can account for a gap. Grain, sharpening and denoising leave more.

        The dearer second estimate includes what clipped colours do to the luminance.
        """
        return gap <= 1.7 * self.noise(tables) + 0.5 or gap <= 1.7 * self.gap(self.saved(tables)) + 0.5

    def _zeros(self, tables: Tables, x: int, y: int) -> float:
        """The share of frequencies that are near 0 on a moved grid. Blank blocks, as in a margin, do not count."""
        blocks = self._blocks(x, y)
        blocks = blocks[np.ptp(blocks, axis=1) > 8]
        return np.count_nonzero(abs(blocks @ DCT.T) < np.array(tables[0]) / 4) / max(1, blocks.size)

    def _blocks(self, x: int, y: int) -> Floats:
        """(N, 64): the 8×8 blocks of a grid moved by 0 to 4 pixels, centred on 0. N is the same for each offset."""
        rows, columns = (max(0, length - 4) // 8 for length in self.luma.shape)
        blocks = self.luma[y:, x:][: 8 * rows, : 8 * columns].reshape(rows, 8, columns, 8)
        return blocks.swapaxes(1, 2).reshape(-1, 64).astype(np.float32) - 128


def _busiest_patch(frame: Frame) -> Box:
    """The patch with the most edges."""
    factor = max(2, min(frame.image.size) // 256)
    coarse, side = _Patch(frame.image.reduce(factor)).luma, max(1, _PATCH // factor)
    edges = cv2.convertScaleAbs(cv2.Laplacian(coarse, cv2.CV_16S))
    x, y = cv2.minMaxLoc(cv2.boxFilter(edges, cv2.CV_32F, (side, side), borderType=cv2.BORDER_CONSTANT))[3]
    return _patch_at(frame, x * factor, y * factor, _PATCH)


def _patch_at(frame: Frame, x: float, y: float, most: int) -> Box:
    """The patch around a point, on the JPEG grid."""
    spans = []
    for middle, length, is_reversed in zip((x, y), frame.image.size, frame.reversed_axes, strict=True):
        side = min(most, length // _GRID * _GRID) or length
        start = int(min(max(0, (length - middle if is_reversed else middle) - side / 2), length - side))
        start -= start % _GRID
        spans.append((length - start - side, length - start) if is_reversed else (start, start + side))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def _sampled(image: Image.Image, size: tuple[int, int], box: Box) -> _Patch:
    """The luminance in `box` of an image reduced to `size`, with no filter to weaken its finest texture."""
    scales = np.divide(image.size, size)
    first = (np.add(box[:2], 0.5) * scales - 0.5).clip(0)
    corner, far = (first - 4).clip(0).astype(int), np.minimum(scales * box[2:] + 5, image.size).astype(int)
    luma, placing = (
        _Patch(image.crop((*corner, *far))).luma,
        np.column_stack([np.diag(scales), first - corner]),
    )
    shape, flags = (box[2] - box[0], box[3] - box[1]), cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    return _Patch(
        Image.fromarray(cv2.warpAffine(luma, placing, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    )
