"""Queries by colour alone: the colours are painted, and the painting is described like any picture."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from cbir.arrays import Ints, Mask, Vector
from cbir.descriptors import Descriptor
from cbir.errors import UsageError, unknown
from cbir.images.picture import Picture
from cbir.images.spaces import SPACES

_WIDTH, _HEIGHT = 120, 96
_ACROSS = {"left": (0, 1 / 2), "right": (1 / 2, 1)}
_DOWN = {"top": (0, 1 / 2), "bottom": (1 / 2, 1)}
PLACES = {
    **{name: (0, top, 1, bottom) for name, (top, bottom) in _DOWN.items()},
    **{name: (left, 0, right, 1) for name, (left, right) in _ACROSS.items()},
    **{f"{a}-{b}": (_ACROSS[b][0], _DOWN[a][0], _ACROSS[b][1], _DOWN[a][1]) for a in _DOWN for b in _ACROSS},
    "middle": (0, 1 / 3, 1, 2 / 3),
    "center": (1 / 4, 1 / 4, 3 / 4, 3 / 4),
    "centre": (1 / 4, 1 / 4, 3 / 4, 3 / 4),
}


Box = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""

_MOST_ARRANGED = 6  # Colours. The ways to give them regions grow exponentially.
_FAVORING_RARE_COLORS = ("scalable-color", "color-structure")
"""These magnify small shares. To them, a flat painting is like any photo with few colours, whichever those are."""


class Swatch(NamedTuple):
    """One colour of a query, with its share of its place."""

    rgb: tuple[int, ...]
    share: float
    place: Box | None


def read_colors(text: str) -> list[Swatch]:
    """The swatches of `COLOR[:SHARE][@PLACE],...`. Colours without a share divide what is left of 100.

    Shares count within a place: `red:1@top,blue:3@top` paints a quarter of the top half red.
    """
    # A comma starts a new colour, unless it is within brackets or comes before a number.
    items = re.split(r",(?![^(]*\)|\s*[-.\d])", str(text).lower())
    named = list(map(_read_item, items))
    shares = [_share(extras[":"]) if ":" in extras else None for _, extras in named]
    given = [share for share in shares if share is not None]
    whole = 1 if 0 < sum(given) < 1 else 100
    rest = (
        (whole - sum(given)) / max(1, shares.count(None)) if sum(given) < whole else sum(given) / len(given)
    )
    return [
        Swatch(rgb, share or rest, _box(extras["@"]) if "@" in extras else None)
        for (rgb, extras), share in zip(named, shares, strict=True)
    ]


def _read_item(item: str) -> tuple[tuple[int, ...], dict[str, str]]:
    """The colour of `COLOR[:SHARE][@PLACE]`, and the text that follows each of `:` and `@`."""
    name, *rest = re.split(r"([:@])", item)
    extras = dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))
    if 2 * len(extras) < len(rest):
        raise UsageError(
            f"{item.strip()!r} has two places or two shares; put a comma between colours, and # before hex digits"
        )
    return _rgb(name), extras


def paint(swatches: Sequence[Swatch]) -> Picture:
    """A picture of flat colours in their places. Colours without a place fill the rest, or else it is masked."""
    numbers = _swatch_numbers(swatches)
    pixels, painted = np.array([swatch.rgb for swatch in swatches], np.uint8)[numbers], numbers >= 0
    pixels[~painted] = pixels[painted].mean(axis=0)
    return Picture(Image.fromarray(pixels), mask=None if painted.all() else painted)


def _swatch_numbers(swatches: Sequence[Swatch]) -> Ints:
    """The (H, W) number of the swatch that shows at each pixel, or -1."""
    numbers = np.full((_HEIGHT, _WIDTH), -1)
    areas = {swatch.place: _area(swatch.place) for swatch in swatches}
    for place in sorted(areas, key=lambda place: np.count_nonzero(areas[place])):  # Small places lie on top.
        free = areas[place] & (numbers < 0)
        here = [number for number, swatch in enumerate(swatches) if swatch.place == place]
        ends = np.cumsum([swatches[number].share for number in here])
        along = np.linspace(0, 1, 2 * int(free.sum()) + 1)[1::2]
        numbers[free] = np.take(here, np.searchsorted(ends / ends[-1], along))
    return numbers


def color_vector(
    swatches: Sequence[Swatch],
    descriptor: Descriptor,
    relative: bool = False,
    *,
    adding: Callable[[str], str],
) -> Vector:
    """The (D,) query for photographs in these colours. A descriptor that would ignore them is refused.

    If `relative`, only the places' sizes and their order matter. `adding` gives the command that adds a descriptor.
    """
    painting, placed = paint(swatches), any(swatch.place for swatch in swatches)
    if descriptor.lit(painting) is not painting:
        raise UsageError(
            f"{descriptor.name} cannot search by colour, since it changes a picture's colours; "
            f"use {descriptor.family.name} without light="
        )
    if descriptor.family.name == "visualseek":
        return _as_regions(swatches, relative)
    if relative:
        raise UsageError(f"{descriptor.name} cannot search by an arrangement; use -d visualseek")
    if not _finds_colors(descriptor, placed):
        raise UsageError(f"{descriptor.name} cannot search by colour; add one that can: {adding('hsv166')}")
    marks = painting.planes if painting.mask is None else painting.planes + painting.mask
    for axis, (here, there) in enumerate([_DOWN, _ACROSS], 1):
        matters = placed and not np.array_equal(marks, np.flip(marks, axis))
        if matters and _confuses(descriptor, placed, f"red@{here},blue@{there}", f"blue@{here},red@{there}"):
            raise UsageError(
                f"{descriptor.name} cannot tell {here} from {there}; layout can: {adding('layout')}"
            )
    return _described(painting, placed, descriptor, shadings=8)


def _finds_colors(descriptor: Descriptor, placed: bool) -> bool:
    """Whether a painting's vector is near those of photos in the same colours."""
    family = descriptor.family
    # A network's vector for flat colours resembles those of drawings, whatever their colours.
    if (family.learned and not family.by_histogram) or family.name in _FAVORING_RARE_COLORS:
        return False
    # As greys, red equals blue by the mean of R, G and B, and it equals this green by luma.
    return not any(_confuses(descriptor, placed, "red", other) for other in ("blue", "#008200"))


def _confuses(descriptor: Descriptor, placed: bool, *queries: str) -> bool:
    """Whether two queries by colour get about the same vector."""
    one, other = (_described(paint(read_colors(text)), placed, descriptor) for text in queries)
    return bool(np.linalg.norm(one - other) <= (0 if descriptor.form.encoded else 0.02 * np.linalg.norm(one)))


def _as_regions(swatches: Sequence[Swatch], relative: bool) -> Vector:
    """The query for `visualseek`, in which what shows of each swatch is a region."""
    from cbir.metrics.visualseek import MOST_REGIONS, Kind, encode

    if not any(swatch.place for swatch in swatches):
        raise UsageError("visualseek searches by colours in places, as in 'red@10,10,30,30,green@bottom'")
    if len(swatches) > (most := _MOST_ARRANGED if relative else MOST_REGIONS):
        raise UsageError(f"this search takes at most {most} colours, not {len(swatches)}")
    numbers, size, records = _swatch_numbers(swatches), np.array([_WIDTH, _HEIGHT]), []
    for number, swatch in enumerate(swatches):
        if len(places := np.argwhere(numbers == number)[:, ::-1]):
            color = SPACES["lab"].convert(np.array(swatch.rgb, np.uint8)) / 100
            centroid, extent = (places.mean(axis=0) + 0.5) / size, (np.ptp(places, axis=0) + 1) / size
            records.append([len(places) / numbers.size, *color, *centroid, *extent])
    return encode(Kind.ARRANGEMENT if relative else Kind.BOXES, np.array(records)).astype(np.float32)


def _described(painting: Picture, placed: bool, descriptor: Descriptor, shadings: int = 0) -> Vector:
    """The painting's vector. A histogram is averaged over randomly shaded copies, as real colours are never flat."""
    if descriptor.family.by_histogram:
        histogram = Descriptor("lch" if placed else "hsv166")
        return descriptor.family.by_histogram(
            histogram.name, _described(painting, placed, histogram, shadings)
        )
    if not (shadings and descriptor.form.histogram):
        return descriptor(painting)
    blotches = np.random.default_rng(0).normal(0, 8, (shadings, 4, _HEIGHT // 8, _WIDTH // 8))
    shades = (2 * blotches[:, :1] + blotches[:, 1:]).repeat(8, axis=2).repeat(8, axis=3)
    shaded = (painting.planes + shades).clip(0, 255).astype(np.uint8).transpose(0, 2, 3, 1)
    return np.asarray(
        np.mean([descriptor(Picture(Image.fromarray(each), mask=painting.mask)) for each in shaded], axis=0)
    )


def _area(place: Box | None) -> Mask:
    """The pixels of a place: at least one, however thin it is."""
    left, top, right, bottom = place or (0, 0, 1, 1)
    x, y = min(round(left * _WIDTH), _WIDTH - 1), min(round(top * _HEIGHT), _HEIGHT - 1)
    area = np.zeros((_HEIGHT, _WIDTH), bool)
    area[y : max(round(bottom * _HEIGHT), y + 1), x : max(round(right * _WIDTH), x + 1)] = True
    return area


def _box(text: str) -> Box:
    """A place by its name, or as X,Y,W,H in percent of the picture."""
    if text in PLACES:
        return PLACES[text]
    if not re.search(r"\d", text):
        raise unknown("place", text, PLACES)
    numbers = [number.strip().removesuffix("%") for number in text.split(",")]
    if len(numbers) != 4 or not all(re.fullmatch(r"\d{0,9}\.?\d+", number) for number in numbers):
        raise UsageError(f"a box is X,Y,W,H in percent of the picture, such as 10,10,30,30, not {text!r}")
    x, y, width, height = map(float, numbers)
    # Rounded percentages may add up to 101. A box under 1% both ways was probably given in fractions.
    if not (width and height) or max(width, height) <= 1 or max(x + width, y + height) > 101:
        raise UsageError(f"the box {text} is too small, or goes outside the picture; give X,Y,W,H in percent")
    return x / 100, y / 100, (x + width) / 100, (y + height) / 100


def _rgb(name: str) -> tuple[int, ...]:
    name = "".join(name.split())
    try:
        return tuple(min(255, value) for value in ImageColor.getrgb(name)[:3])
    except ValueError:
        advice = "give a CSS name such as navy, or hex such as '#c33'"
        raise unknown("color", name, ImageColor.colormap, advice) from None


def _share(text: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d+%?", text) or not float(text.rstrip("%")):
        raise UsageError(f"a colour's share must be a number above 0, not {text!r}")
    return float(text.rstrip("%"))
