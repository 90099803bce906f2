"""The options and rules that descriptors share, such as how pixels are pooled into bins and cells.

Options follow a name, as in `hist:space=lab,bins=4x8x8`. These mean the same wherever they occur:

- `space`: the colour space. `cbir methods spaces` defines them.
- `bins`: one number for all channels, or one for each, as in `8` or `4x8x8`. The last channel varies fastest.
- `grid`: one number of cells for both sides, or columns and rows, as in `4` or `3x2`. Cells are stored row by row.
- `norm`: with `l1` a histogram sums to 1, and with `l2` it has unit length. With `none` it counts pixels at the working
  size, leaving out transparent ones.
- `light=grey-world`: every descriptor but `keypoints` takes this. It first corrects the light, so that the picture's
  mean colour is an 18% grey. Such a descriptor cannot search by `--color`.

A picture is first reduced so that its longest side is the descriptor's working size. `--size` changes that, and `--size
0` keeps every pixel. Coordinates run from 0 to 1 across the picture, whatever its shape. A vector has at most 65,536
numbers. Where a definition gives a shape such as (rows, columns, channels), the last axis varies fastest.

For a query with `--mask`, colour histograms and moments count only the masked pixels, and a shape is the mask's. For
the others, such as `layout`, `wavelet`, `gist` and `cedd`, the rest of the picture is filled with those pixels' mean
colour.

For a query with `--at`, only that pixel's colour bin and the adjacent bins are compared. A descriptor without colour
bins describes the pixels of about that colour.

A descriptor may be invariant to some changes of light. An intensity change multiplies R, G and B by one factor, and an
intensity shift adds one amount to them. A colour change, or shift, has a factor, or amount, for each channel.
Invariance discards information, so such a descriptor ranks worse where the light has not changed.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np

from cbir.arrays import Array, Bytes, Floats, Ints, Mask
from cbir.descriptors.base import check_dimensions
from cbir.errors import UsageError
from cbir.images.picture import Picture
from cbir.images.quantizers import Grid, Quantizer, grid
from cbir.images.spaces import SPACES, Space, SpaceName
from cbir.spec import between


class _Collapsed(tuple[Any, ...]):
    """Numbers without their repeats. The count given is kept, so that `bins=8x8x8` is refused for two channels."""

    given: int


def collapse_repeats(numbers: tuple[Any, ...], groups: int = 1) -> tuple[Any, ...]:
    """The canonical form of an option's numbers: 8x8x8 becomes 8, and with three `groups` 1x1x2x2x1x1 becomes 1x2x1."""
    run = len(numbers) // groups
    if numbers != tuple(number for number in numbers[::run] for _ in range(run)):
        return numbers
    collapsed = _Collapsed(numbers[::run])
    collapsed.given = len(numbers)
    return collapsed


def count_given(numbers: tuple[Any, ...]) -> int:
    """How many numbers the user gave, before `collapse_repeats`."""
    return numbers.given if isinstance(numbers, _Collapsed) else len(numbers)


Bins = Annotated[tuple[int, ...], between(1, 256), collapse_repeats]
"""The number of bins along every channel, or along each."""
Cells = Annotated[tuple[int, ...], between(1, 64), collapse_repeats]
"""The number of cells along both sides of a grid, or its columns and rows."""
Norm = Literal["l1", "l2", "none"]


def per_axis(counts: tuple[int, ...], axes: int, option: str) -> tuple[int, ...]:
    """Expand `Bins` or `Cells` to one count for each of `axes` axes. `option` names it in an error."""
    if count_given(counts) not in (1, axes):
        example = "x".join([str(counts[0])] * axes)
        raise UsageError(
            f"{option} needs 1 or {axes} numbers here, not {count_given(counts)}; try {option}={example}"
        )
    return counts * (axes // len(counts))


def color_grid(space: SpaceName | Space, bins: tuple[int, ...], **_: Any) -> Grid:
    """The quantiser that a descriptor's `space` and `bins` ask for."""
    chosen = SPACES[space] if isinstance(space, str) else space
    quantizer = grid(chosen, per_axis(bins, len(chosen.low), "bins"))
    check_dimensions(quantizer.size)
    return quantizer


def focus_on(
    choose: Callable[..., Quantizer], histograms: Callable[..., int] = lambda **_: 1
) -> Callable[..., Ints]:
    """Make the `focus` of a descriptor whose vector is several histograms over the same bins, end to end.

    `choose(**options)` gives the quantiser, and `histograms(**options)` their number.
    """

    def focus(picture: Picture, x: int, y: int, **options: Any) -> Ints:
        quantizer = choose(**options)
        starts = quantizer.size * np.arange(histograms(**options))
        return np.add.outer(starts, quantizer.around(picture, x, y)).ravel()

    return focus


def pixel_mask(picture: Picture, norm: Norm = "l1") -> Mask | None:
    """The (H, W) pixels to count, or None for all.

    `norm=none` also leaves out transparent pixels, since Swain and Ballard's models are cut-out objects.
    """
    if norm != "none" or picture.opaque is None:
        return picture.mask
    return picture.opaque if picture.mask is None else picture.opaque & picture.mask


def masked(values: Array, mask: Mask | None) -> Array:
    """The (..., N) values at the pixels of `mask`, from (..., H, W)."""
    flat = values.reshape(*values.shape[:-2], -1)
    return flat if mask is None else flat.compress(mask.ravel(), axis=-1)


def count(colors: Ints, size: int, mask: Mask | None, weights: Floats | None = None) -> Floats:
    """The (size,) histogram of (H, W) bin numbers within `mask`. A pixel counts 1, or else its weight."""
    amounts = None if weights is None else masked(weights, mask).ravel()
    return np.bincount(masked(colors, mask).ravel(), amounts, size).astype(np.float64, copy=False)


def coarse_colors(picture: Picture) -> tuple[Ints, Floats, Bytes]:
    """The picture's colours, reduced to the K of 16×16×16 RGB bins that hold a pixel of its mask.

    Gives each pixel's (H, W) number among those colours, their (K,) counts, and their (3, K) mean RGB. The numbers
    of pixels outside the mask mean nothing.
    """
    red, green, blue = (picture.planes >> 4).astype(np.uint16)
    bins = (red << 8 | green << 4 | blue).astype(np.intp)
    amounts = count(bins, 4096, picture.mask)
    used, numbers = np.flatnonzero(amounts), np.zeros(4096, np.intp)
    numbers[used] = np.arange(len(used))
    sums = np.array([count(bins, 4096, picture.mask, plane)[used] for plane in picture.planes])
    return numbers.take(bins), amounts[used], np.rint(sums / amounts[used]).astype(np.uint8)


def normalized(counts: Floats, norm: Norm) -> Floats:
    """Counts scaled to unit norm along their last axis. Empty histograms stay empty."""
    if norm == "none":
        return counts
    total = counts.sum(-1, keepdims=True) if norm == "l1" else np.linalg.norm(counts, axis=-1, keepdims=True)
    return np.asarray(counts / (total + (total == 0)))


def pixel_centres(length: int) -> Floats:
    """The coordinates of `length` pixels along a side that runs from 0 to 1."""
    return (np.arange(length) + 0.5) / length


def cell_count(grid: tuple[int, ...], **_: Any) -> int:
    """The number of cells that a descriptor's `grid` asks for."""
    columns, rows = per_axis(grid, 2, "grid")
    return columns * rows


def cell_bins(colors: Ints, size: int, columns: int, rows: int) -> Ints:
    """(H, W) bin numbers below `size`, made distinct for each cell of a grid: cell × size + bin.

    Cells go row by row. A pixel belongs to the cell that holds its centre.
    """
    down, across = (
        (2 * np.arange(length) + 1) * cells // (2 * length)
        for length, cells in zip(colors.shape, (rows, columns), strict=True)
    )
    return np.asarray((down * columns * size)[:, None] + across * size + colors)


def cell_counts(colors: Ints, size: int, columns: int, rows: int, mask: Mask | None) -> Floats:
    """The (cells, size) histograms of a grid, row by row."""
    return count(cell_bins(colors, size, columns, rows), rows * columns * size, mask).reshape(-1, size)


def cell_means(values: Array, columns: int, rows: int) -> Floats:
    """The (..., rows, columns) means of (..., H, W) values. A pixel on a border is shared by area."""
    height, width = values.shape[-2:]
    return np.asarray(_overlaps(height, rows) @ values @ _overlaps(width, columns).T)


@lru_cache(maxsize=64)
def _overlaps(length: int, cells: int) -> Floats:
    """The (cells, length) share of each cell that each pixel covers."""
    covered = (np.arange(length + 1) * cells / length - np.arange(cells)[:, None]).clip(0, 1)
    return np.diff(covered).astype(np.float32)


def padded_flat(colors: Ints, size: int, mask: Mask | None, margin: int) -> tuple[Ints, int]:
    """Pad (H, W) bin numbers by `margin` and flatten them, so that each neighbour lies at a fixed offset.

    The padding, and every pixel outside `mask`, holds `size`, which is no bin's number. One row's padding on
    the right is also the next row's on the left. Returns the flat array and the length of a row in it.
    """
    height, width = colors.shape
    plane = np.full((height + 2 * margin + 1, width + margin), size, np.min_scalar_type(size))
    np.copyto(plane[margin : margin + height, :width], colors, "unsafe", True if mask is None else mask)
    return plane.ravel(), width + margin
