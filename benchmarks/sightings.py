"""Queries as people make them: snapshots of covers, cards and framed pictures, walls, collages and memes.

Each kind is a function of a `Stage` that gives a query and the indexed pictures that it shows.
"""

import random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from benchmarks import inputs
from benchmarks.furniture import emblem, prose, write

SIZE = 1024, 768


class Stage:
    """Random choices among the pictures to index, which are written to a folder, and others that stay out of it."""

    def __init__(self, folder, seed):
        self.rng, captioned = random.Random(seed), inputs.photos("captioned")
        photos = iter(captioned[150 * (seed % 2) :])
        self.camera, self.others = inputs.photos("camera"), captioned[300:]
        self.indexed = {}
        for kind, count in (photo, 70), (framed, 20), (book, 30), (card, 30):
            self.indexed[kind] = [folder / f"{kind.__name__}-{number}.jpg" for number in range(count)]
            for path in self.indexed[kind]:
                kind(Image.open(next(photos)).convert("RGB"), self.rng).save(path, quality=90)

    def pick(self, kind, count=1):
        """Some indexed pictures of a kind, and their paths."""
        paths = self.rng.sample(self.indexed[kind], count)
        return [Image.open(path) for path in paths], paths

    def other(self):
        return Image.open(self.rng.choice(self.others)).convert("RGB")

    def plaster(self):
        return Image.new("RGB", SIZE, tuple(self.rng.randint(150, 230) for _ in range(3)))

    def clutter(self):
        return ImageOps.fit(self.other(), SIZE)


# What is indexed.


def photo(image, rng):
    return image


def framed(image, rng):
    """In a mount and a carved frame, which all such pictures share."""
    mounted = ImageOps.expand(ImageOps.fit(image, (400, 300)), 20, "#eee8d8")
    frame = ImageOps.colorize(emblem(20, 130, 105).convert("L"), "#503810", "#d8b860").resize((520, 420))
    frame.paste(mounted, (40, 40))
    return frame


def book(image, rng):
    """One of a publisher's series: a title, a small picture and the publisher's emblem."""
    cover = Image.new("RGB", (480, 720), tuple(rng.randint(20, 150) for _ in range(3)))
    write(cover, (30, 30), prose(rng, 3, 2).upper(), 54, "white")
    cover.paste(ImageOps.fit(image, (320, 300)), (80, 220))
    write(cover, (60, 570), prose(rng, 4).title(), 36, "white")
    cover.paste(emblem(21, 60, 70), (400, 630))
    return cover


def card(image, rng):
    """A business card, with an emblem of its own."""
    paper = Image.new("RGB", (700, 400), "white")
    paper.paste(emblem(rng.random(), 120, 100), (rng.choice((30, 540)), 25))
    write(paper, (rng.randint(30, 200), rng.randint(130, 170)), prose(rng, 3).title(), 42)
    write(paper, (rng.randint(30, 300), 250), f"{prose(rng, 5, 3)}\nTel. {rng.getrandbits(32)}", 22)
    return paper


# What a camera does.


def hung(backdrop, image, share, at=(0.5, 0.5)):
    """The backdrop with the picture on it, at a share of its width or height."""
    image = ImageOps.contain(image, tuple(round(share * side) for side in backdrop.size))
    corner = (round(x * side - own / 2) for x, side, own in zip(at, backdrop.size, image.size, strict=True))
    backdrop.paste(image, tuple(corner))
    return backdrop


def shot(scene, rng, askew=0.0, blur=1.0, glare=0):
    """Perspective, uneven light, a glare's bright patches, blur and noise."""
    noise = np.random.default_rng(rng.getrandbits(32))
    corners = np.float32([(0, 0), (0, 1), (1, 1), (1, 0)]) * np.float32(scene.size)
    moved = corners + np.float32(noise.uniform(-askew, askew, (4, 2)) * scene.size)
    warp = cv2.getPerspectiveTransform(corners, moved)
    pixels = cv2.warpPerspective(np.asarray(scene), warp, scene.size, borderMode=cv2.BORDER_REPLICATE) / 255
    light = cv2.resize(noise.uniform(0.55, 1.15, (3, 3)), scene.size, interpolation=cv2.INTER_CUBIC)
    pixels = 0.06 + pixels ** rng.uniform(0.7, 1.4) * light[..., None] * noise.uniform(0.8, 1, 3)
    y, x = np.indices(light.shape) / np.reshape(light.shape, (2, 1, 1))
    for _ in range(glare):
        (left, top), (wide, high) = noise.uniform(0.3, 0.7, 2), noise.uniform(0.03, 0.16, 2)
        pixels += np.exp(-(((x - left) / wide) ** 2) - ((y - top) / high) ** 2)[..., None]
    pixels = cv2.GaussianBlur(pixels, (0, 0), blur) + noise.normal(0, 0.015, (*light.shape, 1))
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


def _held(stage, kind, backdrop, share=(0.6, 0.95), dress=photo, **how):
    (image,), paths = stage.pick(kind)
    scene = hung(backdrop, dress(image, stage.rng), stage.rng.uniform(*share))
    return shot(scene, stage.rng, **how), paths


# The queries.


def square_on(stage):
    """A print behind glass, from a tripod."""
    return _held(stage, photo, stage.plaster(), glare=2)


def painting(stage):
    """Indexed without its frame."""
    return _held(stage, photo, stage.plaster(), (0.4, 0.9), framed, askew=0.02, glare=1, blur=1.5)


def framed_painting(stage):
    """Indexed with the frame that others have too."""
    return _held(stage, framed, stage.plaster(), askew=0.04, glare=1, blur=1.5)


def shaken(stage):
    return _held(stage, photo, stage.clutter(), askew=0.04, blur=4)


def from_the_side(stage):
    def narrowed(image, rng):
        return image.resize((round(image.width * rng.uniform(0.55, 0.75)), image.height))

    return _held(stage, photo, stage.clutter(), dress=narrowed, askew=0.1)


def half_hidden(stage):
    """Something in front hides two fifths of it."""

    def hidden(image, rng):
        left = rng.choice((0, 0.3, 0.6)) * image.width
        image.paste(ImageOps.fit(stage.other(), (image.width * 2 // 5, image.height)), (round(left), 0))
        return image

    return _held(stage, photo, stage.plaster(), dress=hidden, askew=0.02)


def book_cover(stage):
    return _held(stage, book, stage.clutter(), askew=0.02, glare=1, blur=1.5)


def business_card(stage):
    return _held(stage, card, stage.clutter(), askew=0.03, blur=1.5)


def _grid(stage, backdrop, across, down, dress):
    images, paths = stage.pick(photo, across * down)
    for number, image in enumerate(images):
        at = (number % across + 0.5) / across, (number // across + 0.5) / down
        hung(backdrop, dress(image, stage.rng), stage.rng.uniform(0.75, 0.98) / across, at)
    return backdrop, paths


def wall(stage):
    """Six framed pictures."""
    scene, paths = _grid(stage, stage.plaster().resize((2048, 1536)), 3, 2, framed)
    return shot(scene, stage.rng, askew=0.03, blur=1.5), paths


def collage(stage):
    """Sixteen square crops, as in a photo application's grid."""
    return _grid(
        stage, Image.new("RGB", (1200, 1200), "white"), 4, 4, lambda image, _: ImageOps.fit(image, (300, 300))
    )


def meme(stage):
    """Large words over a crop."""
    (image,), paths = stage.pick(photo)
    image = ImageOps.fit(image, (600, 600))
    for top in 10, 440:
        write(
            image, (20, top), prose(stage.rng, 4, 2).upper(), 64, "white", stroke_width=4, stroke_fill="black"
        )
    return image, paths


def thumbnail(stage):
    """A video's preview in a desktop's screen, under a play button."""
    (image,), paths = stage.pick(photo)
    screen, image = Image.new("RGB", (1920, 1080), "white"), ImageOps.fit(image, (480, 270))
    ImageDraw.Draw(image).circle((240, 135), 50, "red")
    ImageDraw.Draw(image).regular_polygon((240, 135, 28), 3, 30, "white")
    write(screen, (40, 20), prose(stage.rng, 32, 32), 28)
    screen.paste(image, (stage.rng.randint(0, 1400), stage.rng.randint(0, 800)))
    return screen, paths


def detail(stage):
    """A seventh of a camera's full-size photo, in other light."""
    image = ImageOps.exif_transpose(Image.open(path := stage.rng.choice(stage.camera))).reduce(2)
    left, top = (stage.rng.uniform(0, 0.62) * side for side in image.size)
    part = image.crop((left, top, left + 0.38 * image.width, top + 0.38 * image.height))
    return shot(part, stage.rng, askew=0.03), [path]


def stranger(stage):
    """A framed picture, a book or a card that is not indexed."""
    image = stage.rng.choice([framed, book, card])(stage.other(), stage.rng)
    scene = hung(stage.plaster(), image, stage.rng.uniform(0.6, 0.95))
    return shot(scene, stage.rng, askew=stage.rng.choice((0, 0.04)), glare=1), []


_SNAPSHOTS = (
    square_on,
    painting,
    framed_painting,
    shaken,
    from_the_side,
    half_hidden,
    book_cover,
    business_card,
)
KINDS = dict.fromkeys([*_SNAPSHOTS, meme, thumbnail, detail], 20) | {wall: 8, collage: 4, stranger: 45}
"""Each kind, and how many queries of it to make."""
