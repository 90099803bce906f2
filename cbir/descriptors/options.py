"""Options that several descriptors take."""

from typing import Annotated, Any, Literal

from cbir.descriptors.base import check_dimensions
from cbir.errors import UsageError
from cbir.images.quantizers import Grid, grid
from cbir.images.spaces import SPACES, Space, SpaceName
from cbir.spelling import between


class _Repeated(tuple[int, ...]):
    """One count that was typed for `axes` axes: 8x8x8 equals 8, but does not suit a space of two channels."""

    axes: int


def _shortest(counts: tuple[int, ...]) -> tuple[int, ...]:
    if len(counts) == 1 or len(set(counts)) > 1:
        return counts
    repeated = _Repeated(counts[:1])
    repeated.axes = len(counts)
    return repeated


Bins = Annotated[tuple[int, ...], between(1, 256), _shortest]
Cells = Annotated[tuple[int, ...], between(1, 64), _shortest]
Norm = Literal["l1", "l2", "none"]


def per_axis(counts: tuple[int, ...], axes: int, option: str) -> tuple[int, ...]:
    """A count for each axis, from `Bins` or `Cells` that give one for all or one for each."""
    typed = counts.axes if isinstance(counts, _Repeated) else len(counts)
    if typed not in (1, axes):
        example = "x".join([str(counts[0])] * axes)
        raise UsageError(f"{option} needs 1 or {axes} numbers here, not {typed}; try {option}={example}")
    return counts * (axes // len(counts))


def color_grid(space: SpaceName | Space, bins: tuple[int, ...], **_: Any) -> Grid:
    """The quantiser that a descriptor's `space` and `bins` ask for."""
    chosen = SPACES[space] if isinstance(space, str) else space
    quantizer = grid(chosen, per_axis(bins, len(chosen.low), "bins"))
    check_dimensions(quantizer.size)
    return quantizer
