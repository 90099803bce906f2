"""Decoding neither changes nor obeys the settings of the program that calls it."""

import subprocess
import sys
import warnings
from contextlib import contextmanager
from io import BytesIO

import pillow_heif
import pytest
from photo_kit import photo, saved
from PIL import Image, ImageFile, PngImagePlugin

import cbir
from cbir.images.decode import decode, load
from cbir.images.frames import read_frames
from cbir.images.selection import Selection

PHOTO = photo(1, (192, 128))
FORMS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "BMP"]
BROKEN_EXIF = b"Exif\0\0II*\0\x08\0\0\0\5\0" + bytes(7)


def settings():
    heif = {name: value for name, value in vars(pillow_heif.options).items() if name.isupper()}
    pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK
    return pillow, heif, list(Image.OPEN), warnings.filters, list(warnings.filters)


@pytest.mark.parametrize("form", FORMS)
def test_settings_are_unchanged_even_during_decoding(form):
    data, seen = saved(PHOTO, form), []

    @contextmanager
    def look(_):
        seen.append(settings())
        yield
        seen.append(settings())

    before = settings()
    decode(BytesIO(data), [32], 400, look)
    assert seen == [before, before]


def test_no_plug_in_is_registered_for_the_host(tmp_path):
    (tmp_path / "a.heic").write_bytes(saved(PHOTO, "HEIF"))
    program = "import cbir, PIL.Image; cbir.describe('a.heic', 'hsv166'); print('HEIF' in PIL.Image.OPEN)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "False\n"


def test_the_hosts_settings_change_no_result(monkeypatch):
    files = [
        saved(PHOTO, form, save_all=True, append_images=[photo(2, PHOTO.size)]) for form in ("GIF", "TIFF")
    ]
    files += [saved(PHOTO, form) for form in FORMS]
    files += [saved(PHOTO, "HEIF", thumbnails=[64]), saved(PHOTO, "JPEG", exif=BROKEN_EXIF)]

    def results():
        return [
            (
                load(data, 32).image,
                list(read_frames(data, 0)),
                Selection(data, (9, 9, 99, 99), None).picture(32).image,
            )
            for data in files
        ]

    monkeypatch.setattr(pillow_heif.options, "THUMBNAILS", True)
    expected = results()
    monkeypatch.setattr(pillow_heif.options, "THUMBNAILS", False)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert results() == expected
    assert not caught


def test_a_damaged_heic_is_refused_although_the_host_loads_such_files(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = saved(PHOTO, "HEIF")
    start = data.index(b"mdat") + 4
    with pytest.raises(cbir.ImageError, match="damaged"):
        load(data[:start] + b"\xff" * 8 + data[start + 8 :], 32)


def test_the_callers_image_is_left_alone():
    image = PHOTO.copy()
    load(image, 0).image.paste("red", (0, 0, 9, 9))
    assert image == PHOTO


def test_a_picture_is_an_ordinary_rgb_image_with_planes():
    picture = load(saved(PHOTO.convert("L"), "PNG"), 48)
    assert type(picture) is cbir.Picture
    assert type(picture.image) is Image.Image
    assert (picture.image.mode, picture.planes.shape, picture.image.info) == ("RGB", (3, 32, 48), {})
