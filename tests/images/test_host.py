"""Decoding leaves the calling program's settings alone, and cbir's own processes do not depend on them."""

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


def test_an_index_does_not_depend_on_the_hosts_settings(tmp_path, monkeypatch):
    (photos := tmp_path / "photos").mkdir()
    for form in FORMS:
        (photos / f"whole.{form}").write_bytes(data := saved(PHOTO, form))
        (photos / f"cut.{form}").write_bytes(data[: len(data) // 2])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    summary = cbir.build_index(photos, tmp_path / "cbir.h5", "hsv166", jobs=1)
    assert summary.added == len(summary.skipped) == len(FORMS)


def test_only_the_command_line_silences_pillow_and_raises_its_limit(tmp_path):
    (tmp_path / "a.jpg").write_bytes(saved(PHOTO, "JPEG", exif=BROKEN_EXIF))
    (tmp_path / "b.tif").write_bytes(saved(PHOTO, "TIFF"))
    start = "import cbir.cli, PIL.Image; PIL.Image.MAX_IMAGE_PIXELS = 10; "

    def run(program, *arguments):
        command = [sys.executable, "-c", start + program, *arguments]
        return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)

    library = run("cbir.describe('a.jpg', 'hsv166'); cbir.describe('b.tif', 'hsv166')")
    assert "UserWarning" in library.stderr
    assert "MAX_IMAGE_PIXELS allows" in library.stderr
    command_line = run("cbir.cli.main()", "locate", "a.jpg", "b.tif")
    assert (command_line.returncode, command_line.stderr) == (0, "")


def test_the_callers_image_is_left_alone():
    image = PHOTO.copy()
    load(image, 0).image.paste("red", (0, 0, 9, 9))
    assert image == PHOTO


def test_a_picture_is_an_ordinary_rgb_image_with_planes():
    picture = load(saved(PHOTO.convert("L"), "PNG"), 48)
    assert type(picture) is cbir.Picture
    assert type(picture.image) is Image.Image
    assert (picture.image.mode, picture.planes.shape, picture.image.info) == ("RGB", (3, 32, 48), {})
