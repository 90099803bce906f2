"""Copies of a picture as ImageMagick, ffmpeg, OpenCV and Pillow make them.

Each function writes `source` to `copy` at a scale and a quality, and takes one of its program's usual ways at random.
"""

import io
import subprocess

import cv2
import pillow_heif
from PIL import Image, ImageCms, ImageOps

pillow_heif.register_heif_opener()


def imagemagick(source, copy, scale, quality, random):
    ways = ["-resize {}", "-auto-orient -resize {} -strip", "-auto-orient -thumbnail {}", "-scale {}"]
    way = random.choice([*ways, "-resize {} -unsharp 0x0.75+0.75+0.008"] if scale < 1 else ways)
    if copy.suffix != ".jpg":
        way = f"-auto-orient {way}"
    options = way.format(f"{100 * scale:.0f}%").split()
    subprocess.run(["convert", source, *options, "-quality", str(quality), copy], check=True)


def ffmpeg(source, copy, scale, quality, random):
    kernel = random.choice(["bicubic", "bicubic", "lanczos", "bilinear", "area"])
    level = quality if copy.suffix == ".webp" else 2 + (90 - quality) // 6
    options = ["-vf", f"scale=trunc(iw*{scale}):-1:flags={kernel}", "-q:v", str(level)]
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-threads", "1", "-i", source, *options, copy], check=True)


def opencv(source, copy, scale, quality, random):
    pixels = cv2.imread(str(source))
    kernels = [cv2.INTER_AREA, cv2.INTER_AREA, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4]
    size = random.choice([None, (int(pixels.shape[1] * scale), int(pixels.shape[0] * scale))])
    pixels = cv2.resize(pixels, size, fx=scale, fy=scale, interpolation=random.choice(kernels))
    options = {".jpg": [cv2.IMWRITE_JPEG_QUALITY, quality], ".webp": [cv2.IMWRITE_WEBP_QUALITY, quality]}
    cv2.imwrite(str(copy), pixels, options.get(copy.suffix, []))


def pillow(source, copy, scale, quality, random):
    """The colour profile is kept, dropped or applied."""
    image, way = Image.open(source), random.choice(["thumbnail", "reduce", "resize", "resize"])
    profile = image.info.get("icc_profile")
    if way == "thumbnail":
        image.thumbnail([round(side * scale) for side in image.size])
    image = ImageOps.exif_transpose(image).convert("RGB")
    if way == "reduce":
        image = image.reduce(round(1 / scale + 0.45))
    elif way == "resize":
        kernel = random.choice([Image.LANCZOS, Image.BICUBIC, Image.BILINEAR, Image.BOX, Image.HAMMING])
        image = ImageOps.scale(image, scale, kernel)
    fate = random.choice(["kept", "dropped", "applied"])
    if profile and fate == "applied" and profile[16:20] == b"RGB ":
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    image.save(copy, quality=quality, icc_profile=profile if fate == "kept" else None)


def write_copies(folder, originals, random, each=1):
    """Write `N-original` and, by each program that reads it, `N-copy-PROGRAM-M`.

    A copy is reduced to 25–90% and at most 1,600 pixels, or keeps its size as a more coarsely compressed JPEG.
    """
    for number, path in enumerate(originals):
        (original := folder / f"{number}-original{path.suffix}").write_bytes(path.read_bytes())
        image = Image.open(path)
        programs = [imagemagick, pillow] if image.format == "HEIF" else [imagemagick, ffmpeg, opencv, pillow]
        for at, program in enumerate(programs * each):
            scale = random.choice(
                [0.5, round(random.uniform(0.25, 0.9), 2), round(random.uniform(0.4, 0.9), 2), 1]
            )
            suffix, quality = random.choice(["jpg"] * 4 + ["webp", "png"]), random.randint(50, 90)
            if scale == 1:
                suffix, quality = "jpg", random.randint(40, 65)
            else:
                scale = min(scale, round(1600 / max(image.size), 2))
            program(
                original, folder / f"{number}-copy-{program.__name__}-{at}.{suffix}", scale, quality, random
            )
