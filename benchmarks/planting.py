"""Edited copies of pictures, to plant in a test set."""

import subprocess

from PIL import Image, ImageEnhance, ImageOps

from benchmarks.inputs import crop


def _resized(image, random):
    scale = random.uniform(0.3, 0.7)
    return image.resize([round(side * scale) for side in image.size])


def _relit(image, random):
    image = ImageEnhance.Brightness(image).enhance(random.choice([0.6, 0.75, 1.25, 1.4]))
    return ImageEnhance.Contrast(image).enhance(random.uniform(0.7, 1.3))


def _everything(image, random):
    return _relit(ImageOps.mirror(crop(image, random, 0.7)), random).resize((224, 224))


EDITS = {
    "resized": _resized,
    "squeezed": lambda image, random: image.resize((224, 224)),
    "compressed": lambda image, random: image,
    "mirrored": lambda image, random: ImageOps.mirror(image),
    "relit": _relit,
    "grey": lambda image, random: image.convert("L"),
    "cropped": lambda image, random: crop(image, random, 0.55),
    "bordered": lambda image, random: ImageOps.expand(image, image.width // 12, "white"),
    "everything": _everything,
}


MAGICK = {
    "thumbnail": "-thumbnail 96x96",
    "enlarged": "-filter point -resize 250%",
    "stretched": "-resize 160%x60%!",
    "flopped": "-flop -resize 80%",
    "flipped": "-flip",
    "gamma": "-gamma 1.8",
    "dimmed": "-modulate 55,70",
    "tinted": "-modulate 125,130,108 -sigmoidal-contrast 5",
    "equalized": "-equalize",
    "square": "-resize 224x224^ -gravity center -extent 224x224",
    "centre": "-gravity center -crop 50%x50%+0+0 +repage",
    "corner": "-gravity southeast -crop 70%x60%+0+0 +repage",
    "strip": "-gravity west -crop 40%x100%+0+0 +repage",
    "letterboxed": "-resize 256x256 -background black -gravity center -extent 256x256",
    "augmented": "-gravity north -crop 80%x75%+0+0 +repage -flop -gamma 0.7 -resize 160x160!",
}
"""Edits by ImageMagick, which shares no code with Pillow."""


def save_edited(photo, edit, path, random):
    if edit in MAGICK:
        subprocess.run(["convert", photo, *MAGICK[edit].split(), "-quality", "75", path], check=True)
    else:
        image = EDITS[edit](Image.open(photo).convert("RGB"), random)
        image.save(path, quality=15 if edit == "compressed" else 80)
