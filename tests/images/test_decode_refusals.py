"""Damaged, foreign and oversized files are refused, and whole ones never are."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from photo_kit import photo, saved
from PIL import Image, ImageFile

import cbir
from cbir.images.decode import load

NOISE = np.random.default_rng(0).normal(0, 8, (120, 160, 3))
GRAINY = Image.fromarray((np.asarray(photo(1, (160, 120))) + NOISE).clip(0, 255).astype("u1"))
JPEGS = [("JPEG", {}), ("JPEG", {"optimize": True}), ("JPEG", {"restart_marker_rows": 1})]
COMPRESSED = [*JPEGS, ("JPEG", {"progressive": True}), ("WEBP", {"lossless": True})]
COMPRESSED += [(form, {}) for form in ("PNG", "WEBP", "AVIF", "HEIF", "GIF")]
COMPRESSED += [("TIFF", {"compression": "tiff_lzw"})]


def assert_refused(data):
    with pytest.raises(cbir.ImageError) as caught:
        load(data, 32)
    assert not caught.value.passing


@pytest.mark.parametrize(("form", "options"), [*COMPRESSED, ("TIFF", {}), ("BMP", {}), ("PPM", {})])
def test_a_cut_file_is_refused(form, options, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = saved(GRAINY, form, **options)
    for length in 0, 1, 20, len(data) // 10, len(data) // 2, len(data) * 19 // 20:
        assert_refused(data[:length])
    assert ImageFile.LOAD_TRUNCATED_IMAGES, "the host program's setting is put back"


@pytest.mark.parametrize(("form", "options"), [case for case in COMPRESSED if "lossless" not in case[1]])
def test_a_file_cut_and_filled_with_zeros_is_refused(form, options):
    data = saved(GRAINY, form, **options)
    for tenths in 2, 5, 9:
        assert_refused(data[: len(data) * tenths // 10].ljust(len(data), b"\0"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(("form", "options"), JPEGS)
def test_a_jpeg_cut_and_closed_is_refused(form, options, mode):
    data = saved(GRAINY.convert(mode), form, **options)
    for tenths in 2, 5, 9:
        cut = data[: len(data) * tenths // 10]
        assert_refused(cut + b"\xff\xd9")
        assert_refused(cut + bytes(len(data)) + b"\xff\xd9")


@pytest.mark.parametrize(("form", "options"), COMPRESSED)
def test_whole_files_that_look_cut_are_read(form, options):
    for shade in 0, 128, 255:
        image = Image.new("RGB", (640, 640) if form in ("JPEG", "WEBP") else (160, 160), (shade,) * 3)
        image.paste(GRAINY)
        data = saved(image, form, **options)
        for padding in b"", bytes(1000):
            assert np.abs(np.subtract(load(data + padding, 32).image.getpixel((31, 31)), shade)).max() < 6


def test_zeros_before_the_end_marker_of_a_whole_jpeg_are_harmless():
    data = saved(GRAINY, "JPEG")
    assert load(data[:-2] + bytes(1000) + data[-2:], 32).image == load(data, 32).image


@pytest.mark.parametrize("form", ["EPS", "PCX", "TGA"])
def test_other_formats_reach_no_decoder(form):
    with pytest.raises(cbir.ImageError, match="not a picture in a supported format"):
        load(saved(GRAINY, form), 32)


def test_a_fifo_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "x.jpg")
    with pytest.raises(cbir.ImageError, match="not a regular file"):
        load(tmp_path / "x.jpg", 32)


def flat_jpeg(width, height):
    """A JPEG of any size, made by repeating one coded 16×16 block."""
    data = saved(Image.new("RGB", (32, 16), "red"), "JPEG", restart_marker_blocks=1)
    size_at, scan_at = data.index(b"\xff\xc0") + 5, data.index(b"\xff\xda") + 14
    block = data[scan_at : data.index(b"\xff\xd0", scan_at)]
    eight = b"".join(block + bytes([0xFF, 0xD0 + number]) for number in range(8))
    head = data[:size_at] + struct.pack(">HH", height, width) + data[size_at + 4 : scan_at]
    return head + (eight * (width * height // 256 // 8))[:-2] + b"\xff\xd9"


CAPPED = """
import resource, cbir.indexing.build
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (250 << 20),) * 2)
summary = cbir.build_index(".", "cbir.h5", "hsv166", jobs=1)
print(summary.added, *summary.skipped.values())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_200_megapixels_fit_under_a_memory_cap_and_more_than_400_are_refused(tmp_path):
    (tmp_path / "phone.jpg").write_bytes(flat_jpeg(16384, 12288))
    header = saved(GRAINY, "BMP")
    (tmp_path / "vast.bmp").write_bytes(header[:18] + struct.pack("<ii", 50000, 50000) + header[26:])
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    output = subprocess.check_output([sys.executable, "-c", CAPPED], cwd=tmp_path, env=environment, text=True)
    assert output.startswith("1 2,500 megapixels is past the limit of 400")
