"""Damaged, foreign and oversized files are refused, and whole ones never are."""

import os
import zlib
from itertools import pairwise

import numpy as np
import pytest
from format_kit import VIDEO, png
from photo_kit import photo, saved
from PIL import Image

import cbir
from cbir.images.decode import load, load_sizes
from cbir.images.frames import is_damaged

NOISE = np.random.default_rng(0).normal(0, 8, (120, 160, 3))
GRAINY = Image.fromarray((np.asarray(photo(1, (160, 120))) + NOISE).clip(0, 255).astype("u1"))
JPEGS = [("JPEG", {}), ("JPEG", {"optimize": True}), ("JPEG", {"restart_marker_rows": 1})]
COMPRESSED = [*JPEGS, ("JPEG", {"progressive": True}), ("WEBP", {"lossless": True})]
COMPRESSED += [(form, {}) for form in ("PNG", "WEBP", "AVIF", "HEIF", "GIF")]
COMPRESSED += [("TIFF", {"compression": "tiff_lzw"})]


def assert_refused(data):
    with pytest.raises(cbir.ImageError) as caught:
        load(data, 32)
    assert not caught.value.transient


@pytest.mark.parametrize(("form", "options"), [*COMPRESSED, ("TIFF", {}), ("BMP", {}), ("PPM", {})])
def test_a_cut_file_is_refused(form, options):
    data = saved(GRAINY, form, **options)
    for length in 0, 1, 20, len(data) // 10, len(data) // 2, len(data) * 4 // 5:
        assert_refused(data[:length])


@pytest.mark.parametrize(("form", "options"), [case for case in COMPRESSED if "lossless" not in case[1]])
def test_a_file_cut_and_filled_with_zeros_is_refused(form, options):
    data = saved(GRAINY, form, **options)
    for tenths in 2, 5, 8:
        assert_refused(data[: len(data) * tenths // 10].ljust(len(data), b"\0"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(("form", "options"), JPEGS)
def test_a_jpeg_cut_and_closed_is_refused(form, options, mode):
    data = saved(GRAINY.convert(mode), form, **options)
    for tenths in 2, 5, 8:
        cut = data[: len(data) * tenths // 10]
        assert_refused(cut + b"\xff\xd9")
        assert_refused(cut + bytes(len(data)) + b"\xff\xd9")


@pytest.mark.parametrize(
    ("depth", "color_type", "row_bytes"), [(8, 0, 40), (16, 0, 80), (8, 2, 120), (8, 6, 160)]
)
def test_a_png_whose_data_is_valid_but_lacks_rows_is_refused(depth, color_type, row_bytes):
    row = bytes(1 + row_bytes)
    assert load(png((40, 9), depth, color_type, zlib.compress(row * 9)), 0).height == 9
    assert_refused(png((40, 9), depth, color_type, zlib.compress(row * 8)))


def test_a_progressive_jpeg_cut_inside_a_scan_and_closed_is_refused():
    data = saved(GRAINY, "JPEG", progressive=True)
    scans = [at for at in range(len(data)) if data[at : at + 2] == b"\xff\xda"]
    for start, end in pairwise(scans[:6]):
        assert_refused(data[: start + 14 + (end - start) // 8] + b"\xff\xd9")
    assert load(data[: scans[6]] + b"\xff\xd9", 0).image.size == GRAINY.size  # A valid, coarser picture.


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
    assert not is_damaged(data[:-2] + bytes(1000) + data[-2:])


TRAILERS = [
    b"",
    VIDEO,
    VIDEO + b"\xff\xd9",
    b"\0\0\1\x0aImage_UTC_Data1600000000000SEFH\x2c\0\0\0SEFT",
    bytes(1000),
    b"\xff",
]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(("form", "options"), [*JPEGS, ("JPEG", {"progressive": True})])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(form, options, mode):
    data = saved(GRAINY.convert(mode), form, **options)
    for trailer in TRAILERS:
        for size in 16, 0:
            assert load(data[:-2] + trailer, size).image == load(data, size).image
        assert not is_damaged(data[:-2] + trailer)


@pytest.mark.parametrize(("form", "options"), [*JPEGS, ("JPEG", {"progressive": True})])
def test_a_jpeg_that_lacks_much_is_refused_whatever_follows(form, options):
    data = saved(GRAINY, form, **options)
    scans = [at for at in range(len(data)) if data[at : at + 2] in (b"\xff\xda", b"\xff\xd3")]
    for kept in *scans[1:], *range(len(data) // 5, len(data) * 4 // 5, 499):
        for trailer in TRAILERS:
            assert_refused(data[:kept] + trailer)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize(("form", "options"), [*JPEGS, ("JPEG", {"progressive": True})])
def test_a_jpeg_that_lacks_its_last_few_rows_is_read_and_marked(form, options, mode):
    tall = Image.fromarray(np.tile(GRAINY, (8, 1, 1)))
    data = saved(Image.merge(mode, (tall.split() * 2)[: len(mode)]), form, **options)
    whole = load_sizes(data, [0, 64])
    assert not whole.damaged
    last_scan = len(data) - data.rindex(b"\xff\xda")
    for trailer in *TRAILERS, b"\xff\xd9", bytes(1000) + b"\xff\xd9":
        cut = load_sizes(data[: -last_scan // 30] + trailer, [0, 64])
        assert cut.damaged, trailer[:9]
        assert np.array_equal(cut.pictures[0].planes[:, :880], whole.pictures[0].planes[:, :880])
        assert_refused(data[: -last_scan // 10] + trailer)


def with_quirk(data, quirk):
    """A JPEG that is whole, but draws a complaint from libjpeg."""
    scan = data.index(b"\xff\xda")
    return {
        "stray bytes": data[:scan] + b"abc" + data[scan:],
        "unset scan fields": data[: scan + 11] + bytes(3) + data[scan + 14 :],
        "unknown version": data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    }[quirk]


@pytest.mark.parametrize("quirk", ["stray bytes", "unset scan fields", "unknown version"])
def test_a_harmless_complaint_neither_marks_a_jpeg_nor_hides_a_cut(quirk):
    plain = saved(Image.fromarray(np.tile(GRAINY, (8, 1, 1))), "JPEG")
    data = with_quirk(plain, quirk)
    assert load(data, 100).image == load(plain, 100).image
    assert not is_damaged(data)
    assert is_damaged(data[:-500] + b"\xff\xd9")
    assert_refused(data[: len(data) // 2] + b"\xff\xd9")


def test_a_harmless_complaint_does_not_hide_a_cut_in_a_progressive_jpeg():
    data = with_quirk(saved(GRAINY, "JPEG", progressive=True), "unknown version")
    assert not is_damaged(data)
    assert is_damaged(data[:-50])
    assert_refused(data[: len(data) * 4 // 5])
    assert_refused(data[: len(data) // 2] + b"\xff\xd9")


def test_a_jpeg_with_a_hole_between_restart_markers_is_marked():
    data = saved(GRAINY, "JPEG", restart_marker_rows=1)
    at = data.index(b"\xff\xd3", data.index(b"\xff\xda"))
    assert is_damaged(data[: at - 200] + data[at:])
    assert is_damaged(data[: at - 200] + b"\xff\x42" + data[at - 198 :])


def test_a_png_that_lacks_only_its_end_chunk_is_whole():
    data = saved(GRAINY, "PNG")
    assert load(data[:-12], 0).image.tobytes() == GRAINY.tobytes()


def test_a_video_is_named_and_counted(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(GRAINY, "PNG"))
    (tmp_path / "b.MOV").write_bytes(VIDEO)
    with pytest.raises(cbir.ImageError, match="a video, not a picture"):
        load(tmp_path / "b.MOV", 32)
    assert sum(cbir.build_index(tmp_path, tmp_path / "cbir.h5", "hsv166", jobs=1).unsupported.values()) == 1


@pytest.mark.parametrize("form", ["EPS", "PCX", "TGA"])
def test_other_formats_reach_no_decoder(form):
    with pytest.raises(cbir.ImageError, match="not a picture in a supported format"):
        load(saved(GRAINY, form), 32)


def test_a_fifo_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "x.jpg")
    with pytest.raises(cbir.ImageError, match="not a regular file"):
        load(tmp_path / "x.jpg", 32)


def test_jpeg_ls_is_named():
    frame, scan = "fff7 000b 08 0010 0010 01 011100", "ffda 0008 01 0100 000000"
    with pytest.raises(cbir.CbirError, match="JPEG-LS"):
        load(bytes.fromhex(f"ffd8 {frame} {scan} 00 ffd9"), 16)
