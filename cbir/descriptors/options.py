"""Options that several descriptors take."""

from typing import Annotated, Any, Literal

from cbir.descriptors.base import check_dimensions
from cbir.errors import UsageError
from cbir.images.quantizers import Grid, grid
from cbir.images.spaces import SPACES, Space, SpaceName
from cbir.spelling import between


class _Shortened(tuple[Any, ...]):
    """Numbers less their repeats: 8x8x8 is spelt 8, and yet does not suit a space of two channels."""

    typed: int


def shortened(numbers: tuple[Any, ...], groups: int = 1) -> tuple[Any, ...]:
    """One number for each of `groups` equal runs, if each run only repeats it; else all of them."""
    run = len(numbers) // groups
    if numbers != tuple(number for number in numbers[::run] for _ in range(run)):
        return numbers
    short = _Shortened(numbers[::run])
    short.typed = len(numbers)
    return short


def typed(numbers: tuple[Any, ...]) -> int:
    """How many numbers there were before they were `shortened`."""
    return numbers.typed if isinstance(numbers, _Shortened) else len(numbers)


Bins = Annotated[tuple[int, ...], between(1, 256), shortened]
Cells = Annotated[tuple[int, ...], between(1, 64), shortened]
Norm = Literal["l1", "l2", "none"]


def per_axis(counts: tuple[int, ...], axes: int, option: str) -> tuple[int, ...]:
    """A count for each axis, from `Bins` or `Cells` that give one for all or one for each."""
    if typed(counts) not in (1, axes):
        example = "x".join([str(counts[0])] * axes)
        raise UsageError(
            f"{option} needs 1 or {axes} numbers here, not {typed(counts)}; try {option}={example}"
        )
    return counts * (axes // len(counts))


def color_grid(space: SpaceName | Space, bins: tuple[int, ...], **_: Any) -> Grid:
    """The quantiser that a descriptor's `space` and `bins` ask for."""
    chosen = SPACES[space] if isinstance(space, str) else space
    quantizer = grid(chosen, per_axis(bins, len(chosen.low), "bins"))
    check_dimensions(quantizer.size)
    return quantizer
