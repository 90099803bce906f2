"""How a picture comes to be seen: copied, edited, in a screenshot, in a snapshot, or among others."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from cbir.arrays import Array, Floats
from cbir.keypoints.geometry import as_xy
from fitting.verification.drawing import Size, Studio, scaled


class View(NamedTuple):
    """An image that shows some subjects."""

    image: Image.Image
    places: dict[int, Floats]
    """For each subject's number, the homography from its pixels to the image's."""
    is_part: bool = False
    """Whether so little may be left of a subject that it cannot be told from others of its series."""
    is_doubtful: bool = False
    """Whether it need not be found: a plain picture in other light."""

    def moved(self, image: Image.Image, homography: Floats) -> "View":
        places: dict[int, Floats] = {number: homography @ place for number, place in self.places.items()}
        return self._replace(image=image, places=places)

    def resized(self, size: Size) -> "View":
        factors = np.diag([size[0] / self.image.width, size[1] / self.image.height, 1])
        return self.moved(self.image.resize(size, Image.Resampling.BILINEAR), factors)

    def on(self, ground: Image.Image, corner: Size) -> "View":
        """Pasted on an image, which is changed."""
        ground.paste(self.image, corner)
        return self.moved(ground, np.array([[1, 0, corner[0]], [0, 1, corner[1]], [0, 0, 1]]))


def copy(view: View, studio: Studio) -> View:
    return _compressed(view.resized(scaled(view.image.size, min(1, studio.uniform(0.5, 1.4)))), studio)


def scan(view: View, studio: Studio) -> View:
    """Askew or turned on a plain ground and a little blurred, but in its own light."""
    turn = studio.choice((0, studio.uniform(0, 7)))
    room = max(view.image.size) * 1.3
    size = (round(room), round(room)) if turn else view.image.size
    ground = Image.new("RGB", size, studio.choice(("white", "black", "grey")))
    share = max(view.image.size) / max(size) * studio.uniform(0.7, 1)
    view = _placed(view, ground, studio, share, turn, studio.uniform(0, 0.15) * (not turn))
    return _compressed(
        view._replace(image=view.image.filter(ImageFilter.GaussianBlur(studio.random()))), studio
    )


def edit(view: View, studio: Studio) -> View:
    """Cropped, turned, mirrored, stretched, relit, pixelated or written on, in any combination."""
    if studio.chance(0.65):
        view = _cropped(view, studio, studio.between(0.1, 1))
    view = view.resized(scaled(view.image.size, factor := studio.between(0.6, 1.4), factor))
    if studio.chance(0.15):
        view = view.resized(scaled(view.image.size, studio.between(0.7, 1.4), 1))
    if studio.chance(0.2):
        view = view.moved(
            ImageOps.mirror(view.image), np.array([[-1, 0, view.image.width], [0, 1, 0], [0, 0, 1]])
        )
    if studio.chance(0.15):
        ground = Image.new("RGB", scaled(view.image.size, studio.uniform(0.9, 1.4)), studio.color())
        view = _placed(view, ground, studio, max(view.image.size) / max(ground.size), studio.uniform(0, 7), 0)
    image = view.image
    for enhancer in ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Sharpness:
        image = enhancer(image).enhance(studio.between(0.45, 1.9)) if studio.chance(0.25) else image
    if studio.chance(0.12):
        coarse = image.resize(scaled(image.size, studio.uniform(0.2, 0.5)), Image.Resampling.BOX)
        image = coarse.resize(image.size, studio.choice((Image.Resampling.NEAREST, Image.Resampling.BICUBIC)))
    if studio.chance(0.3):
        image, letters = image.copy(), min(image.size) * studio.uniform(0.07, 0.2)
        for _ in range(studio.randint(1, 3)):
            top = studio.randint(0, max(0, round(image.height - letters)))
            studio.write(image, (10, top), (image.width, 1), letters, studio.color(200), studio.randint(0, 3))
    return _compressed(view._replace(image=image), studio)


def screenshot(view: View, studio: Studio) -> View:
    """A picture or a crop of it, in a page with text, toolbars and other pictures."""
    size = studio.choice(((800, 450), (800, 520), (370, 800)))
    page = Image.new("RGB", size, studio.color(235))
    studio.write(page, (10, 40), scaled(size, studio.uniform(0.4, 1), 1), studio.between(9, 20))
    page.paste(studio.toolbar(scaled(size, 1, studio.uniform(0.04, 0.12))))
    for _ in range(studio.choice((0, 0, 1, 3))):
        page.paste(
            other := studio.photo(scaled((160, 110), studio.uniform(0.6, 1.5))),
            studio.corner(size, other.size),
        )
    if studio.chance(0.5):
        view = _cropped(view, studio, studio.uniform(0.6, 1))
    fill = min(size[0] / view.image.width, size[1] / view.image.height)
    view = view.resized(scaled(view.image.size, fill * studio.uniform(0.25, 0.95)))
    if studio.chance(0.35):
        button = studio.logo(scaled(view.image.size, studio.uniform(0.12, 0.3)))
        view.image.paste(button, scaled(view.image.size, 0.4))
    return _compressed(view.on(page, studio.corner(size, view.image.size)), studio)


def snapshot(view: View, studio: Studio) -> View:
    """As a visitor or a shopper takes it: perhaps in a frame, askew, and in poor light."""
    if studio.chance(0.25):
        view = view.on(*studio.frame(view.image.size))
    size = studio.choice(((800, 600), (640, 480), (640, 480)))
    size = size if studio.chance(0.75) == (view.image.width > view.image.height) else (size[1], size[0])
    turn = studio.gauss(0, 0.08) + studio.choice((0, 0, 0, math.pi / 2))
    fill = min(size[0] / view.image.width, size[1] / view.image.height) * max(view.image.size) / max(size)
    share, askew = fill * studio.uniform(0.5, 1.15), studio.between(0.005, 0.12)
    return _photographed(_placed(view, studio.backdrop(size), studio, share, turn, askew), studio)


def hidden(view: View, studio: Studio) -> View:
    """Something in front covers up to two fifths."""
    share, image = studio.triangular(0.15, 0.42, 0.42), view.image.copy()
    across = share ** studio.choice((0, 1, studio.random()))
    thing = studio.choice((studio.photo, studio.photo, studio.backdrop))(
        scaled(image.size, across, share / across)
    )
    image.paste(thing, studio.corner(image.size, thing.size))
    view = view._replace(image=image)
    if studio.chance(0.25):
        return copy(view, studio)
    ground = studio.backdrop(scaled(image.size, 640 / max(image.size)))
    return _photographed(_placed(view, ground, studio, studio.uniform(0.6, 1), 0, 0.03), studio, 0.3)


def solid(view: View, studio: Studio) -> View:
    """Another viewpoint: the parts of the picture shift by their depth, and its background may change."""
    pixels, size = np.asarray(view.image), view.image.size
    shifts = _field(studio, size, studio.randint(3, 6), 2) * max(size) * studio.uniform(0.005, 0.04)
    places = np.indices(size[::-1], np.float32)[::-1].transpose(1, 2, 0) + shifts
    image = Image.fromarray(cv2.remap(pixels, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
    if studio.chance(0.5):
        outside, margin = Image.new("L", size, 255), scaled(size, studio.uniform(0, 0.08))
        ImageDraw.Draw(outside).ellipse((*margin, size[0] - margin[0], size[1] - margin[1]), 0)
        image.paste(studio.backdrop(size), mask=outside)
    ground, turn = studio.backdrop(size), studio.gauss(0, 0.6)
    view = _placed(view._replace(image=image), ground, studio, studio.uniform(0.8, 1.3), turn, 0.1)
    return _photographed(view, studio, 0.4)


def wall(views: Sequence[View], studio: Studio) -> View:
    """Framed pictures on a wall, or square crops in a grid."""
    across, is_grid = math.ceil(len(views) ** 0.5), studio.chance(0.5)
    side = 800 // across
    ground = Image.new("RGB", (800, side * math.ceil(len(views) / across)), studio.color(170))
    places: dict[int, Floats] = {}
    for at, view in enumerate(views):
        if is_grid:
            short = min(view.image.size)
            corner = (short - view.image.width) // 2, (short - view.image.height) // 2
            view = view.on(Image.new("RGB", (short, short)), corner)
        else:
            view = view.on(*studio.frame(view.image.size))
        view = view.resized(scaled(view.image.size, side * studio.uniform(0.8, 1) / max(view.image.size)))
        places |= view.on(ground, (at % across * side, at // across * side)).places
    return View(ground, places, True) if is_grid else _photographed(View(ground, places), studio, 0.3)


def strip(views: Sequence[View], studio: Studio) -> View:
    """One picture below another, or beside it."""
    is_tall, breadth, gutter = studio.chance(0.5), 300, studio.choice((0, 0, 20))
    views = [view.resized(scaled(view.image.size, breadth / view.image.size[not is_tall])) for view in views]
    starts = np.cumsum([0, *(view.image.size[is_tall] + gutter for view in views)]).tolist()
    ground = Image.new("RGB", (breadth, starts[-1]) if is_tall else (starts[-1], breadth), "white")
    places: dict[int, Floats] = {}
    for view, start in zip(views, starts, strict=False):
        places |= view.on(ground, (0, start) if is_tall else (start, 0)).places
    return View(ground, places)


def _cropped(view: View, studio: Studio, area: float) -> View:
    across = min(1, max(area, area**0.5 * studio.between(0.7, 1.4)))
    size = scaled(view.image.size, across, area / across)
    left, top = studio.corner(view.image.size, size)
    return view.on(Image.new("RGB", size), (-left, -top))._replace(is_part=True)


def _placed(view: View, ground: Image.Image, studio: Studio, share: float, turn: float, askew: float) -> View:
    """In perspective on a ground, at a share of its longest side."""
    whole = complex(*view.image.size)
    corners = np.array([0, whole.real, whole, 1j * whole.imag])
    moved = (
        corners
        - whole / 2
        + [complex(*(studio.gauss(0, askew * side / 2) for side in view.image.size)) for _ in range(4)]
    )
    if studio.chance(3 * askew):  # From the side.
        moved = moved.real * studio.uniform(0.55, 0.9) + 1j * moved.imag
    moved *= np.exp(1j * turn) * share * max(ground.size) / max(view.image.size)
    moved += complex(*(side * studio.gauss(0.5, 0.05) for side in ground.size))
    homography = cv2.getPerspectiveTransform(as_xy(corners), as_xy(moved))
    pixels = np.asarray(view.image)
    if (reduction := max(view.image.size) / max(ground.size) / share) > 1.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 * reduction)
    pixels = cv2.warpPerspective(
        pixels, homography, ground.size, np.array(ground), borderMode=cv2.BORDER_TRANSPARENT
    )
    return view.moved(Image.fromarray(pixels), np.asarray(homography, np.float64))


def _photographed(view: View, studio: Studio, harshness: float = 1) -> View:
    """Uneven light, shadow, reflections, glare, blur and noise. Only luma is matched, so the result is grey."""
    size = view.image.size
    mix = np.array([studio.uniform(0.6, 1.4) * weight for weight in (0.3, 0.59, 0.11)], np.float32)
    light = (np.asarray(view.image) @ (mix / mix.sum() / 255)) ** studio.between(0.6, 1.6)
    light *= studio.uniform(0.55, 1.1) * np.exp(_field(studio, size, 3) * studio.uniform(0.03, 0.3))
    if studio.chance(0.15 * harshness):
        light *= 1 - studio.uniform(0.2, 0.5) * (8 * _field(studio, size, 3)).clip(0, 1)
    if studio.chance(0.3 * harshness):
        light += np.asarray(studio.photo(size).convert("L")) * np.float32(studio.uniform(0.05, 0.35) / 255)
    for _ in range(studio.choice((0, 0, 0, 1, 1, 2)) * studio.chance(harshness)):
        x, y = (
            (np.linspace(0, 1, side) - studio.uniform(0.2, 0.8)) / studio.between(0.03, 0.22) for side in size
        )
        light += studio.uniform(0.4, 1.3) * np.outer(np.exp(-y * y), np.exp(-x * x)).astype(np.float32)
    if studio.chance(0.3 * harshness):
        light += _streaks(studio, size)
    light = cv2.GaussianBlur(
        light.clip(0, 1.5) + studio.uniform(0, 0.1), (0, 0), 0.5 + harshness * studio.between(0.1, 2.4)
    )
    if studio.chance(0.2 * harshness):  # A shaking hand.
        light = cv2.blur(light, studio.choice(((1, length := studio.randint(3, 10)), (length, 1))))
    noise = np.random.default_rng(studio.getrandbits(32)).standard_normal(light.shape, np.float32)
    pixels = 255 * (light + noise * studio.between(0.003, 0.025)).clip(0, 1)
    return _compressed(view._replace(image=Image.fromarray(pixels.astype(np.uint8))), studio)


def _streaks(studio: Studio, size: Size) -> Array:
    """A lamp in wrinkled plastic or varnish: a band of bright streaks."""
    coarse = np.random.default_rng(studio.getrandbits(32)).random((studio.randint(20, 70), 14), np.float32)
    x, y = (np.linspace(-0.5, 0.5, 256) / studio.uniform(low, 3 * low) for low in (0.12, 0.05))
    wrinkles = cv2.resize(coarse, (256, 256), interpolation=cv2.INTER_CUBIC).clip(0) ** 3
    band = (0.25 + 2 * wrinkles) * np.outer(np.exp(-y * y), np.exp(-x * x)) * studio.uniform(0.5, 1.3)
    turn = cv2.getRotationMatrix2D((128, 128), studio.uniform(0, 180), 1)
    turn = turn + np.array([[0, 0, studio.gauss(0, 20)], [0, 0, studio.gauss(0, 20)]])
    return np.asarray(cv2.resize(cv2.warpAffine(band.astype(np.float32), turn, (256, 256)), size))


def _field(studio: Studio, size: Size, cells: int, channels: int = 1) -> Array:
    """Smooth noise with a deviation of about 1."""
    coarse = np.random.default_rng(studio.getrandbits(32)).standard_normal(
        (cells, cells, channels), np.float32
    )
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def _compressed(view: View, studio: Studio) -> View:
    view.image.save(file := io.BytesIO(), "JPEG", quality=round(100 - studio.between(8, 75)))
    return view._replace(image=Image.open(file).convert("RGB"))
