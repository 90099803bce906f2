"""Different pictures that share furniture: a logo, a watermark, an application's window, or a font."""

import random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

_PROSE = """
the of and to in is that for it as with was on be by at this have from or one had not but what all were when
we there can an your which their said if do will each about how up out them then she many some so these
would other into has more her two like him see time could no make than first been its who now people my made
over
"""
_WORDS = _PROSE.split()


def logo(photo, rng):
    """A detailed emblem in a corner, a quarter of the picture's width across."""
    image = ImageOps.fit(photo, (768, 512))
    image.paste(emblem(0, 190, 150), (560, 345))
    return image


def banner(photo, rng):
    """A broadcaster's strip along the bottom, and its emblem at the top."""
    image = ImageOps.fit(photo, (800, 450))
    ImageDraw.Draw(image).rectangle((0, 360, 800, 450), "#a01818")
    write(image, (110, 365), "BREAKING NEWS AT TEN", 48, "white")
    write(image, (110, 420), prose(rng, 14), 20, "white")
    image.paste(emblem(1, 90, 90), (0, 360))
    image.paste(emblem(2, 110, 60), (670, 15))
    return image


def watermark(photo, rng):
    """Translucent words, tiled over the whole picture."""
    image = ImageOps.fit(photo, (768, 512)).convert("RGBA")
    layer = Image.new("RGBA", image.size)
    for top in range(10, 512, 110):
        write(layer, (-top % 90 - 60, top), "© Stock Photo   " * 4, 52, (255, 255, 255, 170))
    return Image.alpha_composite(image, layer).convert("RGB")


def stamp(photo, rng):
    """An agency's translucent emblem and name across the middle."""
    image = ImageOps.fit(photo, (768, 512))
    layer = Image.new("L", image.size)
    layer.paste(emblem(4, 170, 170).convert("L").point(lambda level: 190 * (level < 200)), (60, 170))
    write(layer, (240, 200), "PixAgency", 100, 190)
    image.paste("white", mask=layer)
    return image


def greeting(photo, rng):
    """The same three lines of large words, all over the middle."""
    image = ImageOps.fit(photo, (768, 512))
    write(image, (130, 60), "Happy\nBirthday\nto you!", 120, "white", stroke_width=4, stroke_fill="black")
    return image


def template(photo, rng):
    """A shop's advertisement, whose left half is always the same."""
    image = ImageOps.fit(photo, (768, 512))
    image.paste(emblem(5, 345, 512))
    write(image, (20, 180), "SALE\n50% off", 84, "white", stroke_width=4, stroke_fill="black")
    return image


def caption(photo, rng):
    """The same large words across the top and the bottom."""
    image = ImageOps.fit(photo, (768, 512))
    for top, words in (10, "WHEN YOU FINALLY GET"), (430, "THE JOKE, WEEKS LATER"):
        write(image, (30, top), words, 62, "white", stroke_width=3, stroke_fill="black")
    return image


def viewer(photo, rng):
    """A photo in a window with a toolbar, a side panel and a status bar."""
    screen = _window()
    screen.paste(ImageOps.fit(photo, (900, 560)), (330, 120))
    return screen


def feed(photo, rng):
    """A photo in a telephone's screen, between rows of icons."""
    screen = Image.new("RGB", (540, 1170), "white")
    for number in range(6):
        screen.paste(emblem(number, 70, 70), (15 + 88 * number, 110))
        screen.paste(emblem(10 + number, 50, 50), (25 + 88 * number, 1100))
    write(screen, (20, 30), "9:41   Photo Feed", 48)
    screen.paste(ImageOps.fit(photo, (540, 540)), (0, 220))
    write(screen, (16, 780), "Like   Comment   Share", 36)
    write(screen, (16, 850), prose(rng, 9, 7), 26)
    return screen


def editor(photo, rng):
    """Text in that same window."""
    screen = _window()
    write(screen, (330, 110), prose(rng, 18, 22), 22)
    return screen


def page(photo, rng):
    """A page of a book, under its running head."""
    image = Image.new("RGB", (1240, 1754), "#f4f1e8")
    write(image, (330, 70), "A HISTORY OF THE RIVER", 48)
    write(image, (100, 190), prose(rng, 13, 36), 38)
    return image


def slide(photo, rng):
    """A few lines of large type, on a template."""
    image = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(image).rectangle((0, 0, 1280, 120), "#14468c")
    write(image, (50, 25), "Quarterly review", 64, "white")
    write(image, (80, 170), prose(rng, 8, 7), 56)
    image.paste(emblem(3, 150, 100), (1110, 10))
    return image


def mist(photo, rng):
    """That watermark, on a picture with no keypoints of its own."""
    return watermark(photo.filter(ImageFilter.GaussianBlur(18)), rng)


def sky(photo, rng):
    """A signature on a gradient, whose colours are the photo's."""
    image = photo.resize((1, 2)).resize((768, 512), Image.Resampling.BILINEAR)
    write(image, (420, 440), "© Photography", 38, "white")
    return image


def note(photo, rng):
    """One line of text."""
    image = Image.new("RGB", (800, 600), "white")
    write(image, (60, 260), prose(rng, 7), 40)
    return image


KINDS = [
    *(logo, banner, watermark, caption, viewer, feed, editor, page, slide, mist, sky, note),
    *(stamp, greeting, template),
]


def _window():
    screen = Image.new("RGB", (1280, 720), "white")
    draw = ImageDraw.Draw(screen)
    for box in (0, 0, 1280, 95), (0, 0, 290, 720), (0, 690, 1280, 720):
        draw.rectangle(box, "#dee1e6")
    write(
        screen, (15, 5), "File    Edit    View    Image    Layer    Select    Filters    Window    Help", 24
    )
    for number in range(22):
        screen.paste(emblem(number, 44, 44), (15 + 57 * number, 42))
    write(screen, (15, 120), prose(random.Random(0), 4, 18), 26)
    write(screen, (15, 694), "Ready      1280 x 720      100%", 20)
    return screen


def emblem(seed, width, height):
    rng, image = random.Random(seed), Image.new("RGB", (width, height), "white")
    for _ in range(max(width, height) // 5):
        circle = rng.uniform(0, width), rng.uniform(0, height), rng.uniform(5, 6 + height / 7)
        color = tuple(rng.choices((0, 90, 255), k=3))
        ImageDraw.Draw(image).regular_polygon(circle, rng.randint(3, 7), rng.uniform(0, 360), color)
    return image


def prose(rng, words, lines=1):
    return "\n".join(" ".join(rng.choices(_WORDS, k=words)) for _ in range(lines))


def write(image, at, text, size, fill="black", **options):
    ImageDraw.Draw(image).text(at, text, fill, ImageFont.load_default(size), **options)


def snapshot(image, rng):
    """The picture as a telephone might see it: askew on a grey table, and a little blurred."""
    width, height = image.size
    corners = [(0, 0), (0, height), (width, height), (width, 0)]
    outside = [
        (x + (2 * x - width) * rng.uniform(0, 0.25), y + (2 * y - height) * rng.uniform(0, 0.25))
        for x, y in corners
    ]
    seen, wanted = (np.float32(points) for points in (corners, outside))
    coefficients = cv2.getPerspectiveTransform(seen, wanted).ravel()[:8]
    askew = image.transform(
        image.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC, fillcolor="grey"
    )
    return askew.filter(ImageFilter.GaussianBlur(max(image.size) / 1000))
