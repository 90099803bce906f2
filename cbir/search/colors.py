"""Queries by colour alone: the colours are painted, and the painting is described like any picture."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from cbir.arrays import Mask, Vector
from cbir.descriptors import Descriptor
from cbir.errors import UsageError, unknown
from cbir.images.picture import Picture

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


class Swatch(NamedTuple):
    """One colour of a query, with its share of its place."""

    rgb: tuple[int, ...]
    share: float
    place: str | None


def read_colors(text: str) -> list[Swatch]:
    """The swatches of `COLOR[:SHARE][@PLACE],...`. Colours without a share divide what is left of 100."""
    items = [re.split(r"([:@])", item.strip().lower()) for item in re.split(r",(?![^(]*\))", str(text))]
    named = [
        (_rgb(name), dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))) for name, *rest in items
    ]
    shares = [_share(extras[":"]) if ":" in extras else None for _, extras in named]
    given = [share for share in shares if share is not None]
    whole = 1 if 0 < sum(given) < 1 else 100
    rest = (
        (whole - sum(given)) / max(1, shares.count(None)) if sum(given) < whole else sum(given) / len(given)
    )
    swatches = [
        Swatch(rgb, share or rest, extras.get("@"))
        for (rgb, extras), share in zip(named, shares, strict=True)
    ]
    for swatch in swatches:
        if swatch.place is not None and swatch.place not in PLACES:
            raise unknown("place", swatch.place, PLACES)
    return swatches


def paint(swatches: Sequence[Swatch]) -> Picture:
    """A picture of flat colours in their places. Colours without a place fill the rest, or else it is masked."""
    pixels, painted = np.zeros((_HEIGHT, _WIDTH, 3), np.uint8), np.zeros((_HEIGHT, _WIDTH), bool)
    areas = {swatch.place: _area(swatch.place) for swatch in swatches}
    for place in sorted(areas, key=lambda place: np.count_nonzero(areas[place])):  # Small places lie on top.
        free = areas[place] & ~painted
        here = [swatch for swatch in swatches if swatch.place == place]
        ends = np.cumsum([swatch.share for swatch in here])
        along = np.linspace(0, 1, 2 * int(free.sum()) + 1)[1::2]
        pixels[free] = np.array([swatch.rgb for swatch in here])[np.searchsorted(ends / ends[-1], along)]
        painted |= free
    pixels[~painted] = pixels[painted].mean(axis=0)
    return Picture(Image.fromarray(pixels), mask=None if painted.all() else painted)


def color_vector(swatches: Sequence[Swatch], descriptor: Descriptor) -> Vector:
    """The (D,) query for photographs in these colours. A descriptor that would ignore them is refused."""
    painting, placed = paint(swatches), any(swatch.place for swatch in swatches)

    def confuses(*texts: str) -> bool:
        one, other = (_described(paint(read_colors(text)), placed, descriptor) for text in texts)
        return bool(
            np.linalg.norm(one - other) <= (0 if descriptor.form.encoded else 0.02 * np.linalg.norm(one))
        )

    # A network's vector for flat colours resembles those of drawings, whatever their colours.
    if (descriptor.family.learned and not descriptor.family.by_histogram) or confuses("red", "blue"):
        raise UsageError(f"{descriptor.name} cannot search by colour; add one that can: cbir index -d hsv166")
    marks = painting.planes if painting.mask is None else painting.planes + painting.mask
    for axis, (here, there) in enumerate([_DOWN, _ACROSS], 1):
        matters = placed and not np.array_equal(marks, np.flip(marks, axis))
        if matters and confuses(f"red@{here},blue@{there}", f"blue@{here},red@{there}"):
            raise UsageError(
                f"{descriptor.name} cannot tell {here} from {there}; layout can: cbir index -d layout"
            )
    return _described(painting, placed, descriptor, shadings=8)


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


def _area(place: str | None) -> Mask:
    left, top, right, bottom = PLACES[place] if place else (0, 0, 1, 1)
    area = np.zeros((_HEIGHT, _WIDTH), bool)
    area[round(top * _HEIGHT) : round(bottom * _HEIGHT), round(left * _WIDTH) : round(right * _WIDTH)] = True
    return area


def _rgb(name: str) -> tuple[int, ...]:
    name = name.replace(" ", "")
    try:
        return tuple(min(255, value) for value in ImageColor.getrgb(name)[:3])
    except ValueError:
        advice = "give a CSS name such as navy, or hex such as '#c33'"
        raise unknown("color", name, ImageColor.colormap, advice) from None


def _share(text: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d+%?", text) or not float(text.rstrip("%")):
        raise UsageError(f"a colour's share must be a number above 0, not {text!r}")
    return float(text.rstrip("%"))
