"""The pictures that are searched for, in series: different pictures that have something in common.

A series is a function of the `Studio` that draws what its members share, and gives the function that makes a
member from a photo. So a match between two members is false, however many points it has.
"""

from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from fitting.verification.drawing import Size, Studio, fitted, scaled

Member = Callable[[Image.Image], Image.Image]
Series = Callable[[Studio], Member]
_WHITE = 255, 255, 255


def photos(studio: Studio) -> Member:
    """They share nothing but, at times, the class of what they show."""
    return lambda photo: photo


def paintings(studio: Studio) -> Member:
    """Dark or pale, soft, and with little contrast."""

    def member(photo: Image.Image) -> Image.Image:
        photo = photo.filter(ImageFilter.GaussianBlur(studio.between(0.3, 2)))
        photo = ImageEnhance.Contrast(photo).enhance(studio.uniform(0.35, 1))
        return ImageEnhance.Brightness(photo).enhance(studio.uniform(0.45, 1.1))

    return member


def framed(studio: Studio) -> Member:
    size = _shape(studio, 420)
    frame, corner = studio.frame(size)
    return lambda photo: _pasted(frame, fitted(photo, size), corner)


def covers(studio: Studio) -> Member:
    """A publisher's: each has a title of its own, under the same band and logo."""
    size = studio.randint(380, 460), 600
    band = studio.toolbar(scaled(size, 1, studio.uniform(0.02, 0.14)))
    logo = studio.logo(scaled(size, studio.uniform(0.1, 0.3), studio.uniform(0.05, 0.15)))
    window = size if studio.chance(0.6) else scaled(size, studio.uniform(0.6, 1), studio.uniform(0.4, 0.7))
    corner = (size[0] - window[0]) // 2, (size[1] - window[1]) // 2
    letters, top, left = studio.uniform(30, 80), studio.choice((70, 420)), studio.choice((8, 290))

    def member(photo: Image.Image) -> Image.Image:
        cover = _pasted(Image.new("RGB", size, studio.color(0, 170)), fitted(photo, window), corner)
        studio.write(cover, (20, top), (size[0] - 40, 110), letters, studio.color(170), studio.randint(0, 2))
        studio.write(cover, (20, 540), (size[0] - 40, 40), 13, _WHITE)
        return _pasted(_pasted(cover, band, (0, 0)), logo, (left, 590 - logo.height))

    return member


def branded(studio: Studio) -> Member:
    """A logo or one small object, always in one place or anywhere."""
    size, is_fixed = _shape(studio, 640), studio.chance(0.6)
    side = studio.uniform(0.12, 0.45 if is_fixed else 0.28)
    logo = studio.choice((studio.logo, studio.photo))(scaled(size, side, side * studio.uniform(0.6, 1.2)))
    corner = studio.corner(size, logo.size) if is_fixed else None
    return lambda photo: _pasted(fitted(photo, size), logo, corner or studio.corner(size, logo.size))


def lettered(studio: Studio) -> Member:
    """A caption, a signature or a watermark."""
    size, letters = _shape(studio, 640), studio.between(25, 110)
    layer = Image.new("RGBA", size)
    style, outline = studio.randrange(4), studio.choice((0, 0, 2, 4))
    if style == 0:  # At the top and the bottom.
        for top in 5, round(size[1] - 1.3 * letters):
            studio.write(layer, (15, top), (size[0], 1), letters, _WHITE, outline)
    elif style == 1:  # Tiled.
        line = Image.new("RGBA", (2 * size[0], round(1.3 * letters)))
        phrase = Image.new("RGBA", (round(letters * studio.uniform(4, 9)), line.height))
        studio.write(phrase, (0, 0), (phrase.width - round(letters), 1), letters, _WHITE)
        for left in range(0, line.width, phrase.width):
            line.paste(phrase, (left, 0))
        for top in range(0, size[1], round(letters * studio.uniform(1.8, 3.5))):
            layer.paste(line, (-studio.randrange(size[0]), top))
    else:  # A block, anywhere or in the middle.
        box = scaled(size, studio.uniform(0.35, 0.95), studio.uniform(0.1, 0.85))
        middle = (size[0] - box[0]) // 2, (size[1] - box[1]) // 2
        studio.write(layer, studio.corner(size, box) if style == 2 else middle, box, letters, _WHITE, outline)
    opacity = min(1, studio.uniform(0.5, 1.4))
    layer.putalpha(layer.getchannel("A").point(lambda level: round(level * opacity)))

    def member(photo: Image.Image) -> Image.Image:
        photo = fitted(photo, size)
        photo.paste(layer, mask=layer)
        return photo

    return member


def misty(studio: Studio) -> Member:
    """The same words, on pictures with no detail of their own."""
    member, cells = lettered(studio), studio.choice((2, 2, 5, 10, 20))
    return lambda photo: member(photo.resize((cells, cells)).resize(photo.size))


def notes(studio: Studio) -> Member:
    """A line or two of their own on blank paper."""
    size, letters, paper = _shape(studio, 800), studio.uniform(24, 56), studio.color(235)
    box = round(size[0] * studio.uniform(0.5, 0.9)), round(1.3 * letters * studio.choice((1, 1, 2)))
    corner = studio.corner(size, box)

    def member(photo: Image.Image) -> Image.Image:
        studio.write(page := Image.new("RGB", size, paper), corner, box, letters)
        return page

    return member


def panelled(studio: Studio) -> Member:
    """An advertisement or a broadcast, of which one side, up to nearly half, is always the same."""
    size, share = _shape(studio, 640), studio.uniform(0.2, 0.46)
    part = scaled(size, *studio.choice(((share, 1.0), (1.0, share))))
    panel = studio.choice((studio.logo, studio.toolbar))(part)
    corner = studio.choice(((0, 0), (size[0] - part[0], size[1] - part[1])))
    return lambda photo: _pasted(fitted(photo, size), panel, corner)


def windows(studio: Studio) -> Member:
    """A photo or a text between an application's toolbars."""
    size = studio.choice(((800, 460), (800, 560), (380, 800)))
    window = scaled(size, studio.uniform(0.65, 1), studio.uniform(0.55, 0.85))
    screen, corner = studio.toolbar(size), studio.corner(size, window)
    letters = studio.between(12, 30) if studio.chance(0.35) else None

    def member(photo: Image.Image) -> Image.Image:
        content = Image.new("RGB", window, _WHITE) if letters else fitted(photo, window)
        if letters:
            studio.write(content, (8, 8), window, letters)
        return _pasted(screen, content, corner)

    return member


def documents(studio: Studio) -> Member:
    """Pages, slides and cards: other words in one font and one layout, at times under one heading."""
    size, letters = _shape(studio, 800), studio.between(18, 54)
    blank = Image.new("RGB", size, studio.color(235))
    heading = scaled(size, studio.uniform(0.3, 1), studio.uniform(0.06, 0.18))
    if studio.chance(0.6):
        blank.paste(studio.choice((studio.logo, studio.toolbar))(heading), (size[0] - heading[0], 0))
    box = scaled(size, studio.uniform(0.65, 0.9), studio.choice((0.3, 0.45, 0.6, 0.75)))
    corner = size[0] // 14, heading[1] + studio.randint(5, max(5, size[1] - heading[1] - box[1] - 20))
    own_logo = studio.chance(0.35)

    def member(photo: Image.Image) -> Image.Image:
        page = blank.copy()
        studio.write(page, corner, box, letters)
        if own_logo:
            logo = studio.logo(scaled(size, 0.18))
            page.paste(logo, studio.corner(size, logo.size))
        return page

    return member


def catalogued(studio: Studio) -> Member:
    """On white margins, as a shop shows a cover."""
    return lambda photo: ImageOps.expand(photo, scaled(photo.size, studio.uniform(0.03, 0.3), 0.1), "white")


UNSHARED = photos, paintings, catalogued
"""The series whose members can be told apart by any part of them."""
PLAIN = misty, notes
"""Those that show so little that, in other light, their members cannot be told apart."""
SERIES: dict[Series, int] = {
    photos: 22,
    paintings: 8,
    catalogued: 3,
    covers: 14,
    framed: 9,
    branded: 4,
    lettered: 12,
    misty: 6,
    notes: 3,
    panelled: 4,
    windows: 5,
    documents: 10,
}
"""Each series, and how often it occurs."""


def _shape(studio: Studio, longest: int) -> Size:
    shorter = round(longest * studio.uniform(0.55, 0.9))
    return (longest, shorter) if studio.chance(0.65) else (shorter, longest)


def _pasted(ground: Image.Image, image: Image.Image, corner: Size) -> Image.Image:
    ground = ground.copy()
    ground.paste(image, corner)
    return ground
