"""What every descriptor is, and the registry of them."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from cbir import spelling
from cbir.arrays import Array, Floats, Ints
from cbir.errors import UsageError, unknown
from cbir.images.picture import Picture
from cbir.metrics.form import Form

WORKING_SIZE = 128
MAX_DIMENSIONS = 65_536


class Light(Enum):
    """The five changes of light of van de Sande, Gevers and Snoek."""

    INTENSITY = "intensity change"
    SHIFT = "intensity shift"
    INTENSITY_AND_SHIFT = "intensity change and shift"
    COLOR = "colour change"
    COLOR_AND_SHIFT = "colour change and shift"


class Family(NamedTuple):
    """A descriptor before its options are chosen. See `descriptor` for the fields."""

    name: str
    function: Callable[..., Array]
    metric: str | Callable[..., str]
    form: Form | Callable[..., Form]
    invariant_to: Collection[Light]
    size: int
    focus: Callable[..., Ints] | None
    batch: Callable[[Array], Floats] | None
    weights: Callable[[], str] | None
    dimensions: int | None
    by_histogram: Callable[[str, Floats], Floats] | None


FAMILIES: dict[str, Family] = {}
F = TypeVar("F", bound=Callable[..., Array])
_PLAIN = Form()


def descriptor(
    name: str,
    *,
    metric: str | Callable[..., str],
    form: Form | Callable[..., Form] = _PLAIN,
    invariant_to: Collection[Light] = (),
    size: int = WORKING_SIZE,
    focus: Callable[..., Ints] | None = None,
    batch: Callable[[Array], Floats] | None = None,
    weights: Callable[[], str] | None = None,
    dimensions: int | None = None,
    by_histogram: Callable[[str, Floats], Floats] | None = None,
) -> Callable[[F], F]:
    """Register `function(picture, **options)` as a descriptor. The first line of its docstring is its help.

    Args:
        metric: The default metric, or a function of the options that gives it.
        form: The structure of the vectors, or a function of the options that gives it.
        invariant_to: The changes of light that leave the vector as it is, with default options.
        size: The default working size: the longest side, in pixels, that pictures are reduced to.
        focus: `focus(picture, x, y, **options)` gives the dimensions that belong to the colour at that pixel
            and to its neighbouring buckets.
        batch: Turns the stacked results of `function` for several pictures into their (N, D) vectors.
        weights: Gives the identity of the learned numbers in use. An index never mixes two identities.
        dimensions: The vectors' length, where describing a blank picture is too slow a way to learn it.
        by_histogram: `by_histogram(name, vector)` gives the query for photographs whose `hsv166` or `lch`
            histogram is like that. It lets a learned descriptor search by colours.
    """

    def register(function: F) -> F:
        FAMILIES[name] = Family(
            name, function, metric, form, invariant_to, size, focus, batch, weights, dimensions, by_histogram
        )
        return function

    return register


def check_dimensions(count: int) -> int:
    """Refuse a vector too long to store, before any memory is asked for."""
    if count > MAX_DIMENSIONS:
        raise UsageError(
            f"that makes {count:,} numbers an image, and the limit is {MAX_DIMENSIONS:,}; use fewer bins"
        )
    return count


def check_size(size: int) -> int:
    """Refuse a working size that makes no sense."""
    if size < 0:
        raise UsageError("the size must be a number of pixels, or 0 to keep them all")
    return size


class Descriptor:
    """A descriptor with its options chosen, from text such as `hist:space=lab,bins=4x8x8`."""

    def __init__(self, text: str) -> None:
        name, options = spelling.split(text)
        if name not in FAMILIES:
            raise unknown("descriptor", name, FAMILIES)
        self.family = FAMILIES[name]
        self.options = spelling.read_options(name, options, self.family.function)
        self.name = spelling.spell(name, self.options, self.family.function)

    @staticmethod
    @lru_cache(maxsize=256)
    def checked(text: str) -> "Descriptor":
        """The descriptor, proved to work with its options before any image is read."""
        descriptor = Descriptor(text)
        descriptor.dimensions  # noqa: B018
        return descriptor

    def __repr__(self) -> str:
        return f"Descriptor({self.name!r})"

    @property
    def metric(self) -> str:
        """The default metric."""
        return str(self._resolved(self.family.metric))

    @cached_property
    def form(self) -> Form:
        form: Form = self._resolved(self.family.form)
        return form

    @property
    def weights(self) -> str:
        """The identity of the learned numbers in use, or "" where nothing is learned."""
        return self.family.weights() if self.family.weights else ""

    @cached_property
    def dimensions(self) -> int:
        """The vectors' length."""
        return self.family.dimensions or check_dimensions(self(Picture(Image.new("RGB", (8, 8)))).size)

    def __call__(self, picture: Picture) -> Floats:
        """The float32 vector of one picture."""
        vector: Floats = self.finish([self.start(picture)])[0]
        return vector

    def start(self, picture: Picture) -> Array:
        """The work on one picture, whose result does not hold on to the picture."""
        return self.family.function(picture, **self.options)

    def finish(self, started: Sequence[Array]) -> Floats:
        """The float32 (N, D) vectors of several started pictures."""
        stack = np.array(started)
        vectors = self.family.batch(stack) if self.family.batch else stack
        return vectors.astype(np.float32, copy=False).reshape(len(stack), -1)

    def _resolved(self, declared: Any) -> Any:
        return declared(**self.options) if callable(declared) else declared
