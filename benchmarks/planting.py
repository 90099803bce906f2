"""Edited copies of pictures, to plant in a test set."""

from PIL import ImageEnhance, ImageOps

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


def save_edited(image, edit, path, random):
    EDITS[edit](image.convert("RGB"), random).save(path, quality=15 if edit == "compressed" else 80)
