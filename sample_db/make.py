"""Make the sample images and their ground truth: `python sample_db/make.py`. Needs scikit-image."""

import io
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from skimage import data

HERE = Path(__file__).parent
SEED = 2
SIZE = (300, 200)

# Each photo's name in `skimage.data`, and where its subject is, as fractions of the width and height.
PHOTOS = {
    "chelsea": (0.5, 0.5),
    "coffee": (0.5, 0.5),
    "astronaut": (0.45, 0.3),
    "rocket": (0.5, 0.6),
    "hubble_deep_field": (0.5, 0.5),
    "retina": (0.4, 0.5),
    "camera": (0.5, 0.35),
    "brick": (0.5, 0.5),
    "grass": (0.5, 0.5),
    "gravel": (0.5, 0.5),
}


def frame(photo, subject, rng, zoom, degrees=0.0, size=SIZE):
    """A turned window near the subject. `zoom` 1 is the largest that stays inside the photo."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    whole = np.array(photo.size)
    extent = np.abs([[cos, sin], [sin, cos]]) @ size
    scale = (whole / extent).min() / zoom
    wanted = (subject + rng.uniform(-0.12, 0.12, 2)) * whole
    x, y = np.clip(wanted, extent * scale / 2, whole - extent * scale / 2)
    turned = photo.rotate(
        degrees, Image.Resampling.BICUBIC, center=(x, y), translate=tuple(whole / 2 - (x, y))
    )
    corners = whole / 2 + np.outer([-0.5, 0.5], size) * scale
    return turned.resize(size, Image.Resampling.LANCZOS, tuple(corners.clip(0, whole).ravel()))


def relight(view, gains, haze=0):
    return Image.fromarray((np.asarray(view) * np.asarray(gains) + haze).clip(0, 255).astype(np.uint8))


def occlude(view, other, rng):
    """Put a blurred piece of another photo over a lower corner, like something near the lens."""
    width, height = view.size
    x, y = rng.choice([0, width]), height * rng.uniform(0.8, 1)
    mask = Image.new("L", view.size)
    ImageDraw.Draw(mask).circle((x, y), height * 0.7, fill=255)
    near = ImageOps.fit(other, view.size).filter(ImageFilter.GaussianBlur(2))
    return Image.composite(near, view, mask.filter(ImageFilter.GaussianBlur(5)))


def compress(view):
    file = io.BytesIO()
    view.reduce(2).save(file, "JPEG", quality=25)
    return Image.open(file).resize(view.size, Image.Resampling.BICUBIC)


def views(photo, subject, other, rng):
    """The ten views of one photo, in the order that README.md lists them."""

    def shot(least_zoom, most_zoom, **options):
        return frame(photo, np.array(subject), rng, rng.uniform(least_zoom, most_zoom), **options)

    return [
        shot(1, 1),
        shot(1.6, 2),
        shot(1, 1.1, degrees=rng.choice([-1, 1]) * rng.uniform(12, 25)),
        shot(1, 1.2, size=SIZE[::-1]),
        ImageOps.mirror(shot(1.1, 1.4)),
        relight(shot(1.1, 1.4), rng.uniform(0.5, 0.65)),
        relight(shot(1.1, 1.4), (1.15, 1, 0.75), haze=10),
        relight(shot(1.1, 1.4), (0.75, 0.88, 1.05), haze=30),
        occlude(shot(1, 1.2), other, rng),
        compress(shot(1, 1.3)),
    ]


def main():
    rng = np.random.default_rng(SEED)
    photos = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in PHOTOS]
    (HERE / "images").mkdir(exist_ok=True)
    lines = []
    for group, (photo, subject) in enumerate(zip(photos, PHOTOS.values(), strict=True)):
        made = views(photo, subject, photos[group - 3], rng)
        names = [f"{100 * group + number}.jpg" for number in range(len(made))]
        for name, view in zip(names, made, strict=True):
            view.save(HERE / "images" / name, quality=85, optimize=True)
            lines.append(" ".join([name, *(other for other in names if other != name)]) + "\n")
    (HERE / "groundtruth.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
