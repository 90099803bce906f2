"""Pictures that look alike and are different, so that none of them is spare.

Each kind is a function of a number from 0 to 5. It is written twice: with every picture saved in one way, and with
each at a size and in a format of its own, as if they had come by different routes. `EXPORTS` are what people
make of an original, which must not be spare beside them.
"""

import io
from functools import cache
from itertools import product

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from benchmarks import inputs

ROUTES = [(1, "png", 0), (1, "jpg", 90), (0.8, "jpg", 75), (1, "webp", 80), (0.6, "jpg", 85), (0.7, "png", 0)]


@cache
def _camera(number):
    image = Image.open(inputs.photos("camera")[number])
    image.draft("RGB", (1500, 1000))
    return image.resize((1500, 1500 * image.height // image.width), Image.Resampling.LANCZOS)


def photo(number):
    return _camera(number).copy()


def write(image, at, text, size, fill="black"):
    ImageDraw.Draw(image).text(at, text, font=ImageFont.load_default(size), fill=fill)


def spreadsheet(n):
    """A 4K screenshot, in which one digit of one cell changes."""
    screen, random = Image.new("RGB", (3840, 2160), "white"), np.random.default_rng(0)
    for row in range(0, 2160, 54):
        ImageDraw.Draw(screen).line((0, row, 3840, row), "#ccc")
        for column in range(20, 3840, 240):
            number = f"{random.integers(10**5)}.{'035689'[n] if (row, column) == (1080, 1940) else 4}"
            write(screen, (column, row + 16), number, 18)
    return screen


def barcode(n):
    """A two-dimensional code, in which one module changes."""
    modules = np.random.default_rng(0).random((57, 57)) < 0.5
    modules[20 + n, 30] ^= True
    return Image.fromarray(np.pad(modules, 4, constant_values=True)).convert("RGB").resize((520, 520), 0)


def clock(n):
    """A photo with a small clock in it, whose minute hand moves."""
    image, angle = photo(1), 0.5 * n
    draw = ImageDraw.Draw(image)
    draw.ellipse((670, 270, 730, 330), "#ddd", "#333", 3)
    draw.line((700, 300, 700 + 24 * np.sin(angle), 300 - 24 * np.cos(angle)), "#222", 2)
    return image.filter(ImageFilter.GaussianBlur(0.5))


def timestamp(n):
    """Frames of a security camera, which differ in the second that is printed on them."""
    image = photo(4)
    write(image, (30, 20), f"2024-03-09 14:22:3{n}", 20, "white")
    return image


def night(n):
    """A scene at a twentieth of its exposure, in which a figure moves."""
    image = photo(5)
    ImageDraw.Draw(image).ellipse((300 + 90 * n, 500, 360 + 90 * n, 680), "white")
    return ImageEnhance.Brightness(image).enhance(0.05)


def dark_frame(n):
    """Nothing but a sensor's noise."""
    return Image.fromarray(np.random.default_rng(n).normal(9, 3, (600, 900, 3)).clip(0).astype(np.uint8))


def burst(n):
    """Hand-held shots, each a pixel further on and with its own noise."""
    pixels = np.asarray(photo(6).crop((n, 0, 1400 + n, 1000)))
    return Image.fromarray(
        (pixels + np.random.default_rng(n).normal(0, 2, pixels.shape)).clip(0, 255).astype("u1")
    )


def bracket(n):
    """Exposures a tenth of a stop apart."""
    return ImageEnhance.Brightness(photo(7)).enhance(2 ** (-n / 22))


def retouched(n):
    """Each has another small patch blurred, as a face or a number plate would be."""
    image, box = photo(2), (300 + 150 * n, 1100, 380 + 150 * n, 1160)
    image.paste(image.crop(box).filter(ImageFilter.GaussianBlur(6)), box)
    return image


def chart(n):
    """A thin, pale line on a grid, with one point that moves."""
    image = Image.new("RGB", (1200, 800), "white")
    draw, heights = ImageDraw.Draw(image), np.random.default_rng(0).integers(300, 500, 24)
    for at in range(0, 1200, 100):
        draw.line((at, 0, at, 800), "#ddd")
        draw.line((0, at, 1200, at), "#ddd")
    heights[11] += 6 * n
    draw.line([(25 + 50 * at, int(height)) for at, height in enumerate(heights)], "#7ab0e0", 2)
    return image


def status_light(n):
    """A dashboard whose one lamp changes colour, at the same brightness."""
    image = Image.new("RGB", (1280, 720), "#20242a")
    for row in range(12):
        write(image, (80, 40 + 54 * row), f"service-{row:02}    running", 22, "#ddd")
        lamp = ["#e05050", "#20b040", "#4080ff", "#c07000", "#d040d0", "#7d7d7d"][n if row == 7 else 1]
        ImageDraw.Draw(image).ellipse((40, 46 + 54 * row, 56, 62 + 54 * row), lamp)
    return image


def label_mask(n):
    """A segmentation mask, whose classes are the levels 0, 1 and 2."""
    image = Image.new("RGB", (500, 375))
    ImageDraw.Draw(image).ellipse((60 + 30 * n, 80, 220 + 30 * n, 300), (1 + n % 2,) * 3)
    return image


def form(n):
    """A form on which another box is ticked."""
    page = Image.new("RGB", (800, 600), "#fbfaf5")
    draw = ImageDraw.Draw(page)
    for row in range(12):
        draw.rectangle((60, 40 + 44 * row, 76, 56 + 44 * row), None, "#444")
        write(page, (90, 38 + 44 * row), f"I agree to clause {row + 1} of the terms above", 18, "#222")
    draw.line((63, 48 + 44 * n, 67, 53 + 44 * n, 74, 42 + 44 * n), "#3050b0", 2)
    return page


def red_eye(n):
    """A photo in which two spots, 8 pixels wide, change colour."""
    image = photo(1).crop((300, 200, 1100, 800))
    color = ["#a01818", "#404040", "#205020", "#283890", "#684010", "#782078"][n]
    for left in 380, 420:
        ImageDraw.Draw(image).ellipse((left, 300, left + 8, 308), color)
    return image


def stars(n):
    """A night sky in which one faint star moves."""
    random = np.random.default_rng(0)
    sky = np.zeros((600, 800), np.float32)
    sky[tuple(random.integers((600, 800), size=(300, 2)).T)] = random.uniform(300, 2000, 300)
    sky[300, 300 + 25 * n] = 500
    return Image.fromarray((cv2.GaussianBlur(sky, (0, 0), 1.2) + 12).clip(0, 255).astype(np.uint8)).convert(
        "RGB"
    )


def x_ray(n):
    """A smooth grey picture with a soft shadow, 8 levels deep, in another place."""
    grey = np.asarray(
        photo(7).convert("L").resize((800, 600)).filter(ImageFilter.GaussianBlur(4)), np.float32
    )
    y, x = np.ogrid[:600, :800]
    shadow = 8 * np.exp(-((x - 200 - 70 * n) ** 2 + (y - 300) ** 2) / 300)
    return Image.fromarray(np.rint(0.7 * grey + 40 - shadow).astype(np.uint8)).convert("RGB")


def white_balance(n):
    """One photo, each time 2% warmer."""
    pixels = np.asarray(photo(6).resize((800, 600))) * [1 + 0.02 * n, 1, 1 - 0.02 * n]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def focus_stack(n):
    """Shots from a tripod, each sharp in another band."""
    sharp = photo(4).resize((800, 600))
    mask = np.exp(-(((np.arange(600) - 200 - 70 * n) / 60) ** 2))[:, None].repeat(800, 1)
    return Image.composite(
        sharp, sharp.filter(ImageFilter.GaussianBlur(1.5)), Image.fromarray(np.uint8(255 * mask))
    )


def subtitle(n):
    """A film's frame, whose subtitle ends differently."""
    image = photo(5).resize((960, 540))
    write(image, (300, 480), f"You were never there{['.', '!', '?', ',', '...', ':'][n]}", 28, "yellow")
    return image


def signature(n):
    """One contract, with another signature."""
    image, random = Image.new("RGB", (1240, 1000), "white"), np.random.default_rng(n)
    write(
        image,
        (90, 80),
        "\n".join(f"{line}. The tenant shall keep the rooms in good repair." for line in range(22)),
        24,
    )
    strokes = np.add((760, 860), np.cumsum(random.normal((5, 0), (5, 6), (24, 2)), axis=0))
    ImageDraw.Draw(image).line(strokes.ravel().tolist(), "#3a4a9a", 2)
    return image


def score(n):
    """Sheet music, in which one note moves by a step."""
    draw = ImageDraw.Draw(image := Image.new("RGB", (1400, 900), "#fbf8ee"))
    for staff, pitches in enumerate(np.random.default_rng(0).integers(0, 9, (8, 30))):
        pitches[11] = n if staff == 4 else pitches[11]
        for line in range(5):
            draw.line((60, y := 70 + 100 * staff + 8 * line, 1340, y), "black")
        for place, pitch in enumerate(pitches):
            draw.ellipse((x := 90 + 41 * place, y := 66 + 100 * staff + 4 * pitch, x + 9, y + 7), "black")
            draw.line((x + 9, y + 3, x + 9, y - 24), "black")
    return image


def receipt(n):
    """A faded receipt on a photo, with another amount."""
    image, slip = photo(6), Image.new("RGB", (360, 620), "#e4e0d6")
    write(slip, (30, 30), "Bread   2.40\nMilk   1.15\n" * 10 + f"Card   3{n + 3}.50", 22, "#8a8690")
    image.paste(slip.rotate(3, Image.Resampling.BICUBIC, fillcolor="#555"), (500, 200))
    return image


def crack(n):
    """Photos of a wall for an insurer, in which a hairline crack grows."""
    plaster = cv2.GaussianBlur(np.random.default_rng(0).normal(190, 30, (1000, 1500)), (0, 0), 1.5)
    image, path = Image.fromarray(plaster.astype(np.uint8)).convert("RGB"), np.random.default_rng(1)
    points = np.cumsum(path.normal((6, 4), 3, (70, 2)), axis=0)[: 40 + 5 * n] + 300
    ImageDraw.Draw(image).line(points.ravel().tolist(), "#777")
    return image


def radar(n):
    """A weather map, on which a pale shower drifts."""
    image = photo(3).filter(ImageFilter.GaussianBlur(6))
    ImageDraw.Draw(image, "RGBA").ellipse((600 + 12 * n, 400, 680 + 12 * n, 450), (60, 160, 255, 60))
    return image


def heading(n):
    """Drafts of a slide, whose heading is a little larger each time."""
    image = Image.new("RGB", (1600, 900), "#14304a")
    write(image, (100, 90), "Results", 60 + n / 2, "white")
    write(image, (100, 260), "Sales rose in every region\nCosts fell for a second year", 40, "#bcd")
    return image


def resaved(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


KINDS = [spreadsheet, barcode, clock, timestamp, night, dark_frame, burst, bracket, retouched, chart]
KINDS += [status_light, label_mask, form, red_eye, stars, x_ray, white_balance, focus_stack, subtitle]

EXPORTS = {
    "clarity": lambda image: image.filter(ImageFilter.UnsharpMask(30, 8, 0)),
    "smoothed": lambda image: image.filter(ImageFilter.MedianFilter(3)),
    "retina screenshot": lambda image: ImageOps.scale(ImageOps.scale(image, 0.6), 2),
    "enhanced enlargement": lambda image: ImageOps.scale(image, 2).filter(ImageFilter.DETAIL),
    "banded": lambda image: ImageOps.posterize(image, 6).point(lambda level: level + 2),
    "denoised": lambda image: Image.fromarray(cv2.bilateralFilter(np.asarray(image), 5, 12, 3)),
    "vibrance": lambda image: ImageEnhance.Color(image).enhance(1.05),
    "tone curve": lambda image: image.point(lambda level: round(255 * (level / 255) ** 0.98)),
    "straightened": lambda image: image.rotate(0.03, Image.Resampling.BICUBIC),
    "high colour": lambda image: Image.fromarray(np.uint8(np.asarray(image) & (248, 252, 248) | (4, 2, 4))),
    "auto contrast": lambda image: ImageOps.autocontrast(image, 0.1, preserve_tone=True),
    "palette": lambda image: image.quantize(256).convert("RGB"),
    "edge-aware sharpening": lambda image: image.filter(ImageFilter.UnsharpMask(2, 30, 8)),
    "colour noise removed": lambda image: Image.merge(
        "YCbCr", [image.convert("L"), *image.filter(ImageFilter.GaussianBlur(1)).convert("YCbCr").split()[1:]]
    ).convert("RGB"),
    "sent through a chat": lambda image: resaved(image, 85),
}

# These were written after the checks were last tuned. Whoever tunes on them must move them above, and write others.
HELD_OUT = [signature, score, receipt, crack, radar, heading]
HELD_OUT_EXPORTS = {
    "vignette": lambda image: Image.composite(
        ImageEnhance.Brightness(image).enhance(0.95), image, Image.radial_gradient("L").resize(image.size)
    ),
    "warmer": lambda image: image.convert("RGB", (1.01, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0.99, 0)),
    "lifted blacks": lambda image: image.point(lambda level: max(level, 12)),
    "reduced and restored": lambda image: ImageOps.scale(image, 0.85).resize(image.size),
    "thumbnail, enlarged": lambda image: ImageOps.scale(resaved(ImageOps.scale(image, 0.5), 80), 3),
}


def write_exports(folder, exports):
    """Write `KIND/N-original` and `KIND/N-export`. The original is never spare. Index each kind apart."""
    for name, export in exports.items():
        (folder / name).mkdir()
        for n, (ours, theirs) in enumerate(product(["jpg", "png", "webp"], ["jpg", "png"])):
            ImageOps.scale(photo(n), 0.6).save(original := folder / name / f"{n}-original.{ours}", quality=90)
            export(Image.open(original)).save(folder / name / f"{n}-export.{theirs}", quality=95)


def write_all(folder, kinds=KINDS):
    """Write `alike/KIND/N` and `mixed/KIND/N`. The two hold the same pictures, so index them apart."""
    for kind in kinds:
        (alike := folder / "alike" / kind.__name__).mkdir(parents=True)
        (mixed := folder / "mixed" / kind.__name__).mkdir(parents=True)
        for n, (scale, suffix, quality) in enumerate(ROUTES):
            image = kind(n)
            image.save(alike / f"{n}.{'png' if kind is label_mask else 'jpg'}", quality=80)
            size = round(image.width * scale), round(image.height * scale)
            image.resize(size, Image.Resampling.LANCZOS).save(
                mixed / f"{n}.{suffix}", quality=quality, compress_level=1, method=1
            )
