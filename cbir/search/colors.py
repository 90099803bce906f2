"""Queries by colour alone: the colours are painted, and the painting is described like any picture."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from cbir.arrays import Floats, Mask, Vector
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
    rgb: tuple[int, ...]
    share: float
    place: str | None


def read_colors(text: str) -> list[Swatch]:
    """The swatches of `COLOR[:SHARE][@PLACE],...`. Colours without a share divide what is left of 100."""
    items = [re.split(r"([:@])", item.strip().lower()) for item in re.split(r",(?![^(]*\))", text)]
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
    """Flat colours in their places, and those without one in bands behind. Bare canvas is masked out."""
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


def knows_places(descriptor: Descriptor) -> bool:
    """Whether a descriptor tells a picture from the same one upside down."""
    one, other = (
        descriptor(paint(read_colors(text))) for text in ("red@top,blue@bottom", "blue@top,red@bottom")
    )
    return not np.allclose(one, other, rtol=1e-4, atol=1e-6)


def color_vector(swatches: Sequence[Swatch], descriptor: Descriptor) -> Vector:
    """What a descriptor makes of photographs in these colours."""
    if any(swatch.place for swatch in swatches) and not knows_places(descriptor):
        raise UsageError(
            f"{descriptor.name} does not know where colours lie; use -d lch, layout or color-regions"
        )
    painting = paint(swatches)
    if descriptor.form.histogram:
        return _mean_vector(descriptor, painting, painting.planes.astype(np.float32), grain=8)
    return descriptor(painting)


def _mean_vector(descriptor: Descriptor, painting: Picture, planes: Floats, grain: float) -> Vector:
    """The mean vector of several shadings of a painting, since no photographed colour is quite flat."""
    random = np.random.default_rng(0)
    started = []
    for _ in range(8):
        coarse = random.normal(0, grain, (4, _HEIGHT // 12, _WIDTH // 12)).astype(np.float32)
        light, *tints = (
            np.asarray(Image.fromarray(plane).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC))
            for plane in coarse
        )
        shaded = (planes + 2 * light + tints).clip(0, 255).astype(np.uint8)
        started.append(
            descriptor.start(Picture(Image.fromarray(shaded.transpose(1, 2, 0)), mask=painting.mask))
        )
    return np.asarray(descriptor.finish(started).mean(axis=0))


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
        import difflib

        near = difflib.get_close_matches(name, ImageColor.colormap, n=1)
        advice = (
            f"did you mean {near[0]!r}?" if near else "give a CSS name such as navy, or hex such as '#c33'"
        )
        raise UsageError(f"unknown color {name!r}; {advice}") from None


def _share(text: str) -> float:
    if not re.fullmatch(r"\d{0,9}\.?\d+%?", text) or not float(text.rstrip("%")):
        raise UsageError(f"a colour's share must be a number above 0, not {text!r}")
    return float(text.rstrip("%"))
