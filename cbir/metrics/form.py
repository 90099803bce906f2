"""What a metric may know about the vectors of a descriptor."""

from collections.abc import Callable
from typing import NamedTuple

from cbir.arrays import Floats


class Part(NamedTuple):
    """A run of dimensions that the `parts` metric compares by itself, and then fuses with the others."""

    start: int
    stop: int
    metric: str
    weight: float
    form: "Form"


class Form(NamedTuple):
    """The structure of a descriptor's vectors, which decides the metrics that make sense for them."""

    histogram: bool = False
    """The values are amounts, never negative."""
    colors: Callable[[], Floats] | None = None
    """For a histogram with one colour a bin: gives the (D, C) points at which the bins' colours lie."""
    color_span: float | None = None
    """The distance between two such points that counts as wholly unlike; None means the largest there is."""
    cells: int = 0
    """The vector is this many equal runs of dimensions, one for each cell of the picture."""
    parts: tuple[Part, ...] = ()
    encoded: bool = False
    """The values are codes or unordered records, so only the descriptor's own metric can compare them."""
    own: str = ""
    """The name of a metric made for this descriptor alone."""
