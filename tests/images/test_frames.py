"""Every frame of a file, and what its header says."""

from io import BytesIO

import numpy as np
import pytest
from format_kit import adobe_rgb_jpeg, cut_out, stored_as
from photo_kit import photo, saved
from PIL import Image

from cbir.images.decode import load
from cbir.images.frames import read_frames, read_header, to_srgb

PHOTOS = [photo(seed, (96, 64)) for seed in range(3)]


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "TIFF", "MPO", "AVIF", "HEIF"])
def test_every_frame_is_read_in_order(form):
    data = saved(PHOTOS[0], form, save_all=True, append_images=PHOTOS[1:])
    frames = list(read_frames(data, 0))
    assert read_header(data).frames == len(frames) == 3
    assert frames[0].tobytes() == load(data, 0).image.tobytes()
    for frame, original in zip(frames, PHOTOS, strict=True):
        assert np.abs(np.asarray(frame.convert("RGB"), int) - original).mean() < 6
    assert [frame.size for frame in read_frames(data, (10, 20))] == [(10, 20)] * 3


def test_a_jpegs_preview_and_gain_map_are_not_frames():
    options = {"save_all": True, "append_images": PHOTOS[1:2]}
    data = bytearray(saved(PHOTOS[0], "MPO", **options))
    second_entry = data.index((0x030000).to_bytes(4, "little"), data.index(b"MPF\0") + 50) + 16
    data[second_entry : second_entry + 4] = (0x010002).to_bytes(4, "little")  # The type of a large thumbnail.
    with_preview = read_header(bytes(data))
    with_gain_map = read_header(saved(PHOTOS[0], "MPO", xmp=b'<x hdrgm:Version="1.0"/>', **options))
    assert with_preview.frames == with_gain_map.frames == 1
    assert read_header(saved(PHOTOS[0], "MPO", **options)).frames == 2


def test_frames_keep_their_alpha_and_duration():
    shapes = [cut_out("white"), cut_out("red")]
    frames = list(
        read_frames(saved(shapes[0], "PNG", save_all=True, append_images=shapes[1:], duration=[30, 70]), 0)
    )
    assert [frame.tobytes() for frame in frames] == [shape.tobytes() for shape in shapes]
    assert [frame.info["duration"] for frame in frames] == [30, 70]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_the_header_has_the_upright_size_and_the_cameras_tags(form):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker"})
    exif.get_ifd(0x8769)[0x9003] = "2020:01:02 03:04:05"
    header = read_header(saved(stored_as(PHOTOS[0], 6), form, exif=exif.tobytes()))
    assert (header.format, header.size, header.exif["Make"]) == (form, (96, 64), "Maker")
    assert header.exif["DateTimeOriginal"] == "2020:01:02 03:04:05"
    assert header.lossless == (form in ("PNG", "TIFF"))
    assert not (header.is_raw or header.wide_color)


def test_the_header_tells_how_the_picture_is_stored():
    for subsampling in range(3):
        header = read_header(
            saved(PHOTOS[0], "JPEG", subsampling=subsampling, quality=50, qtables=[[7] * 64])
        )
        assert (header.subsampling, header.quantization[0]) == (subsampling, [7] * 64)
    assert read_header(adobe_rgb_jpeg(PHOTOS[0])).wide_color
    assert read_header(saved(PHOTOS[0], "WEBP", lossless=True)).lossless


def test_stored_colours_are_left_as_they_are_and_converted_later():
    data = adobe_rgb_jpeg(PHOTOS[0])
    [stored], [shown] = read_frames(data, 0, stored_colors=True), read_frames(data, 0)
    assert stored.tobytes() == Image.open(BytesIO(data)).tobytes() != shown.tobytes()
    assert to_srgb(stored).tobytes() == shown.tobytes()
    assert to_srgb(stored.crop((0, 0, 9, 9))).tobytes() == shown.crop((0, 0, 9, 9)).tobytes()


@pytest.mark.parametrize(("white", "bits"), [(15, 8), (255, 8), (1023, 10), (65535, 16)])
@pytest.mark.parametrize("kind", [b"P5", b"P6"])
def test_a_ppms_depth_follows_from_its_white(kind, white, bits):
    assert read_header(kind + b"\n# 7 7 7\n1 1\n%d\n" % white + bytes(6)).bits == bits
