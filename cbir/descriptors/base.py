"""What every descriptor is, and the registry of them."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cbir import metrics, plugins, spec
from cbir.arrays import Array, Floats, Ints
from cbir.errors import CbirError, UsageError, unknown
from cbir.images.picture import Picture
from cbir.metrics import LARGEST, Form
from cbir.models import Model
from cbir.registry import DESCRIPTORS, Registry

if TYPE_CHECKING:
    from cbir.models.runtime import Network

WORKING_SIZE = 128
MAX_SIZE = 65_535
MAX_DIMENSIONS = 65_536
CLIP_LOGITS = (100.0, 0.0)
"""The scale and bias assumed for a plug-in that reads text."""


class Light(Enum):
    """The five changes of light of van de Sande, Gevers and Snoek."""

    INTENSITY = "intensity change"
    SHIFT = "intensity shift"
    INTENSITY_AND_SHIFT = "intensity change and shift"
    COLOR = "colour change"
    COLOR_AND_SHIFT = "colour change and shift"


INTENSITY_CHANGES = frozenset({Light.INTENSITY, Light.SHIFT, Light.INTENSITY_AND_SHIFT})
"""The changes that treat R, G and B alike."""


class LocalFeatures(NamedTuple):
    """What a variable-length descriptor gives for a picture: a 1-D array of records, in place of a vector."""

    record: np.dtype
    """The records' type. Its field `word` is the visual word under which the inverted file lists each."""
    words: int
    """The size of the vocabulary."""
    thumbnail: np.dtype = np.dtype((np.uint8, (0,)))
    """The type of one more record, of the whole picture. A descriptor that has one returns a `Local`."""
    working_size: Callable[[tuple[int, int], int], int] = lambda full_size, size: size
    """The working size for a picture of some width and height, given the usual one."""


class Local(NamedTuple):
    """A picture's local features, and its thumbnail."""

    features: Array
    thumbnail: Array = np.empty(0, np.uint8)


class Family(NamedTuple):
    """A descriptor before its options are chosen. See `descriptor` for the fields."""

    name: str
    function: Callable[..., ArrayLike]
    module: str
    """The module that defined `function`."""
    metric: str | Callable[..., str]
    form: Form | Callable[..., Form]
    invariant_to: Collection[Light]
    size: int
    focus: Callable[..., Ints] | None
    batch: Callable[[Array], ArrayLike] | None
    texts: Callable[[list[str]], ArrayLike] | None
    weights: Callable[..., str] | None
    dimensions: int | None
    by_histogram: Callable[[str, Floats], Floats] | None
    local_features: LocalFeatures | None
    model: Model | None

    @property
    def built_in(self) -> bool:
        """Whether it is part of cbir, and not a plug-in."""
        return self.module.startswith("cbir.")

    @property
    def learned(self) -> bool:
        """Whether its vectors depend on learned weights."""
        return bool(self.weights or self.model)


FAMILIES: Registry[Family] = DESCRIPTORS
F = TypeVar("F", bound=Callable[..., ArrayLike])
_PLAIN = Form()
_LARGEST_TEST = 1024
_lengths: dict[tuple[object, str], int] = {}
"""The measured length of vectors, by function and spec."""


def descriptor(
    name: str,
    *,
    metric: str | Callable[..., str],
    form: Form | Callable[..., Form] = _PLAIN,
    invariant_to: Collection[Light] = (),
    size: int = WORKING_SIZE,
    focus: Callable[..., Ints] | None = None,
    batch: Callable[[Array], ArrayLike] | None = None,
    texts: Callable[[list[str]], ArrayLike] | None = None,
    weights: Callable[..., str] | None = None,
    dimensions: int | None = None,
    by_histogram: Callable[[str, Floats], Floats] | None = None,
    local_features: LocalFeatures | None = None,
    model: Model | None = None,
) -> Callable[[F], F]:
    """Register `function(picture, **options)` as a descriptor. The first line of its docstring is its help.

        @cbir.descriptor("mean", metric="l1")
        def mean(picture: cbir.Picture):
            '''Mean colour.'''
            return np.asarray(picture.image).mean((0, 1))

    The function returns an array or a list of finite numbers, equally many for every picture. They are
    flattened and stored as float32. Its parameters that have defaults are options: `-d NAME:key=value`.

    Args:
        name: Lower-case letters, digits, `-` and `_`, starting with a letter. No other descriptor may have it.
        metric: The default metric, or a function of the options that gives it.
        form: The structure of the vectors, or a function of the options that gives it.
        invariant_to: The changes of light that leave the vector as it is, with default options.
        size: The default working size: the longest side, in pixels, that pictures are reduced to.
        focus: `focus(picture, x, y, **options)` gives the dimensions that belong to the colour at that pixel
            and to its neighbouring bins.
        batch: Turns the stacked results of `function` for several pictures into their (N, D) vectors.
        texts: Turns N texts into (N, D) vectors that compare with those of pictures, for search by words.
        weights: Gives the identity of the learned numbers in use. An index never mixes two identities.
        dimensions: The vectors' length, where describing a test picture is too slow a way to learn it.
        by_histogram: `by_histogram(name, vector)` gives the query for photographs whose `hsv166` or `lch`
            histogram is like that. It lets a learned descriptor search by colours.
        local_features: For a variable-length descriptor, the records that `function` gives.
        model: A pretrained network, whose input `function` gives. Any `batch` gets its output. It takes
            the place of `texts`, and needs `dimensions`.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise UsageError(
            f"{name!r} cannot name a descriptor; use lower-case letters, digits, - and _, and start with a letter"
        )
    check_size(size)

    def register(function: F) -> F:
        if (taken := FAMILIES.get(name)) and not _redefines(function, taken):
            owner = "cbir itself" if taken.built_in else plugins.defining(taken)
            raise UsageError(f"the descriptor name {name!r} is taken by {owner}; choose another")
        FAMILIES[name] = Family(
            name=name,
            function=function,
            module=function.__module__,
            metric=metric,
            form=form,
            invariant_to=invariant_to,
            size=size,
            focus=focus,
            batch=batch,
            texts=texts,
            weights=weights,
            dimensions=dimensions,
            by_histogram=by_histogram,
            local_features=local_features,
            model=model,
        )
        return function

    return register


def _redefines(function: Callable[..., ArrayLike], taken: Family) -> bool:
    """Whether the same top-level `def` has been run again, as when a notebook's cell is."""
    new, old = (getattr(each, "__qualname__", "") for each in (function, taken.function))
    return function.__module__ == taken.module and new == old and new.isidentifier()


def check_dimensions(count: int) -> int:
    """Refuse a vector too long to store, before any memory is asked for."""
    if count > MAX_DIMENSIONS:
        raise UsageError(
            f"that makes {count:,} numbers an image, and the limit is {MAX_DIMENSIONS:,}; use fewer bins"
        )
    return count


def check_size(size: int) -> int:
    """Refuse a working size that makes no sense."""
    if not 0 <= size <= MAX_SIZE:
        raise UsageError(f"the size must be a number of pixels up to {MAX_SIZE:,}, or 0 to keep them all")
    return size


def _lit(picture: Picture, light: Literal["none", "grey-world"] = "none") -> Picture:
    """The picture that a descriptor gets. `light` is an option of every descriptor."""
    if light == "none":
        return picture
    from cbir.descriptors.lighting import grey_world

    return grey_world(picture)


def _without_light(options: str, family: Family) -> tuple[str, str]:
    """The text of a descriptor's own options, and that of `light`. A plug-in's own option of that name comes first."""
    pairs = options.split(",")
    is_common = "light" not in map(str.lower, spec.parameters(family.function)) and not family.local_features
    common = [pair for pair in pairs if is_common and pair.partition("=")[0].strip().lower() == "light"]
    return ",".join(pair for pair in pairs if pair not in common), ",".join(common)


def _in_light(family: Family, light: Any) -> Family:
    """The family with a `focus` that sees the corrected picture. Named colours mean nothing after the correction."""
    if not (focus := family.focus):
        return family._replace(by_histogram=None)
    return family._replace(
        by_histogram=None, focus=lambda picture, *at, **options: focus(_lit(picture, light), *at, **options)
    )


class Descriptor:
    """A descriptor with its options chosen, from text such as `hist:space=lab,bins=4x8x8`.

    `model_folders` are local copies of pretrained models, which are used in place of a download.
    """

    def __init__(self, text: str, model_folders: tuple[str, ...] = ()) -> None:
        self.model_folders = model_folders
        self._text = text
        name, options = spec.split(text)
        if not plugins.is_known(name, FAMILIES):
            raise unknown("descriptor", name, FAMILIES)
        self.family = FAMILIES[name]
        options, light = _without_light(options, self.family)
        self.options = spec.read_options(name, options, self.family.function)
        self.name = spec.canonical(name, self.options, self.family.function)
        self._light = spec.read_options(name, light, _lit)["light"]
        if self._light != "none":
            self.name += f"{',' if ':' in self.name else ':'}light={self._light}"
            self.family = _in_light(self.family, self._light)

    @staticmethod
    def checked(text: str, model_folders: tuple[str, ...] = ()) -> "Descriptor":
        """The descriptor, proved to work with its options and to have a known metric, before any image is read."""
        descriptor = Descriptor(text, model_folders)
        descriptor.dimensions  # noqa: B018
        if not descriptor.family.local_features:  # Those have no metric.
            metrics.canonical(descriptor.metric)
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
        options = self.options if self.family.built_in else {}  # cbir's own may choose numbers by them.
        own = self.family.weights(**options) if self.family.weights else ""
        return self._network.identity + own if self._network else own

    @cached_property
    def dimensions(self) -> int:
        """The vectors' length, or 0 for local features."""
        family = self.family
        if family.dimensions or family.local_features:
            return family.dimensions or 0
        key = family.function, self._text
        if key not in _lengths:
            with plugins.blaming(self.name, "a test picture"):
                result = family.function(self.test_picture(), **self.options)
                vector = self._numbers(family.batch(np.array([result])) if family.batch else result)
            _lengths[key] = check_dimensions(vector.size)
        return _lengths[key]

    def test_picture(self) -> Picture:
        """A picture with many colours and edges, on which to try the descriptor.

        cbir's own take any size, so theirs is small and quick. A plug-in gets the size that it expects.
        """
        if self.family.built_in:
            return Picture(Image.frombytes("RGB", (32, 24), bytes(range(256)) * 9))
        side = min(self.family.size or WORKING_SIZE, _LARGEST_TEST)
        noise = Image.fromarray(np.random.RandomState(0).randint(0, 256, (12, 16, 3)).astype(np.uint8))
        return Picture(noise.resize((side, max(1, side * 3 // 4)), Image.Resampling.NEAREST))

    def __call__(self, picture: Picture) -> Array:
        """The float32 vector of one picture, or its local features."""
        started = self.start(picture)
        return started.features if isinstance(started, Local) else np.asarray(self.finish([started])[0])

    def lit(self, picture: Picture) -> Picture:
        """The picture with its light corrected, if the option `light` asks for that."""
        return _lit(picture, self._light)

    def working_size(self, full_size: tuple[int, int], size: int) -> int:
        """The longest side to which a picture of this width and height is reduced, given the usual `size`."""
        local = self.family.local_features
        return local.working_size(full_size, size) if local else size

    def start(self, picture: Picture) -> Array | Local:
        """The work on one picture: its local features, or what `finish` takes. It does not hold the picture."""
        family, picture = self.family, self.lit(picture)
        if not family.built_in:
            # Other descriptors share the picture, and Pillow's `thumbnail` works in place.
            picture = Picture(picture.image.copy(), mask=picture.mask, opaque=picture.opaque)
        result = family.function(picture, **self.options)
        if family.local_features:
            features, *thumbnail = result if isinstance(result, Local) else [result]
            return Local(self._records(features, family.local_features), *thumbnail)
        return np.array(result if family.batch or family.model else self._vectors(result, 1)[0])

    def finish(self, started: Sequence[Any]) -> Floats:
        """The float32 (N, D) vectors of several started pictures."""
        stack, batch = np.array(started), self.family.batch
        if self._network:
            stack = self._network.embed_pictures(stack)
        elif not batch:
            return stack
        return self._vectors(batch(stack) if batch else stack, len(stack))

    @property
    def reads_text(self) -> bool:
        """Whether it gives vectors for words as well as for pictures."""
        return bool(self.family.model.text_tower if self.family.model else self.family.texts)

    def describe_texts(self, texts: Sequence[str]) -> Floats:
        """The float32 (N, D) vectors of N texts."""
        embed = network.embed_texts if (network := self._text_network) else self.family.texts
        if not embed:
            raise UsageError(f"{self.name} describes only pictures; use siglip2 to search by words")
        if not texts:
            return np.empty((0, self.dimensions), np.float32)
        return self._vectors(embed(list(texts)), len(texts))

    def text_notices(self, texts: Sequence[str]) -> list[str]:
        """A message for each text that `describe_texts` cuts short."""
        ends = map(network.unread, texts) if (network := self._text_network) else ()
        return [
            f"the text is too long for {self.name}, which ignores it from {end[:40]!r} on"
            for end in ends
            if end
        ]

    @property
    def logits(self) -> tuple[float, float]:
        """The scale and bias for which `scale × cosine + bias` is the logit that a text fits a picture."""
        return network.logits if (network := self._text_network) else CLIP_LOGITS

    @cached_property
    def _network(self) -> "Network | None":
        """Found once, so that files which change meanwhile cannot mix the vectors of two sets of weights."""
        if not self.family.model:
            return None
        from cbir.models import runtime

        return runtime.load(self.family.model, self.model_folders)

    @property
    def _text_network(self) -> "Network | None":
        return self._network if self.reads_text else None

    def _resolved(self, declared: Any) -> Any:
        return declared(**self.options) if callable(declared) else declared

    def _numbers(self, result: Any) -> Array:
        """A function's result as an array of real numbers."""
        try:
            numbers = np.asarray(result).copy()  # The function may reuse its buffer.
        except (TypeError, ValueError) as error:
            raise self._fault(f"something that is not an array ({error})") from error
        if numbers.dtype.kind not in "biuf" or not numbers.size:
            raise self._fault(f"{result!r:.60}, where one or more real numbers are needed")
        return numbers

    def _vectors(self, result: Any, count: int) -> Floats:
        """A function's result as float32 (count, D) vectors that every metric can take."""
        numbers = self._numbers(result)
        if count > 1 and numbers.shape[:1] != (count,):
            raise self._fault(f"an array of shape {numbers.shape} for {count} inputs, where each needs a row")
        if numbers.size != count * self.dimensions:
            raise self._fault(
                f"a vector of {numbers.size // count} numbers, where others have {self.dimensions}; "
                "the length must be the same for every picture, whatever its size"
            )
        if not -LARGEST < float(numbers.min()) <= float(numbers.max()) < LARGEST:
            beyond = f"a number beyond ±{LARGEST:g}"
            raise self._fault(beyond if np.isfinite(numbers).all() else "NaN or infinity")
        return numbers.astype(np.float32, copy=False).reshape(count, -1)

    def _records(self, result: Any, declared: LocalFeatures) -> Array:
        if not isinstance(result, np.ndarray) or result.dtype != declared.record or result.ndim != 1:
            raise self._fault(f"something other than a 1-D array of {declared.record}")
        if result.size and not 0 <= result["word"].min() <= result["word"].max() < declared.words:
            raise self._fault(f"a visual word outside its vocabulary of {declared.words:,}")
        return result

    def _fault(self, returned: str) -> CbirError:
        return CbirError(
            f"the descriptor {self.name} (from {plugins.defining(self.family) or 'cbir'}) returned {returned}"
        )
