"""Large and padded files take bounded memory, and a shortage of it is never taken for damage."""

import io
import os
import subprocess
import sys
import zlib
from contextlib import contextmanager

import numpy as np
import pytest
from format_kit import flat_jpeg, flat_png, png, png_chunk
from photo_kit import photo, saved
from PIL import Image

import cbir
from cbir.images import pixels
from cbir.images.decode import decode, load, load_sizes
from cbir.images.readers import png as png_reader

CAPPED = """
import resource, sys, cbir
from cbir.images.decode import load
for small in sys.argv[2:]:
    load(small + ".small", 16)  # Its libraries are loaded before the cap is set.
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (int(sys.argv[1]) << 20),) * 2)
for name in sys.argv[2:]:
    try:
        print(load(name, 128).image.getpixel((5, 5)))
    except cbir.ImageError as error:
        print(error.reason, error.transient)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")


def under_a_cap(megabytes, folder, files, padded_to=0):
    """What reading each of `files` (name: format and bytes) gives."""
    for name, (form, data) in files.items():
        (folder / f"{name}.small").write_bytes(saved(photo(1), form))
        (folder / name).write_bytes(data)
        os.truncate(folder / name, max(padded_to, len(data)))
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", CAPPED, str(megabytes), *files]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()


@linux_only
def test_huge_pictures_fit_under_a_memory_cap(tmp_path):
    files = {"a.jpg": ("JPEG", flat_jpeg(16384, 12288)), "b.png": ("PNG", flat_png(7000))}
    assert under_a_cap(100, tmp_path, files) == ["(254, 0, 0)", "(255, 127, 127)"]


@linux_only
def test_padding_takes_no_memory(tmp_path):
    white = Image.new("RGB", (64, 64), "white")
    files = {
        form: (form, saved(white, form)) for form in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF")
    }
    files["no-end-marker"] = "JPEG", saved(white, "JPEG")[:-2]
    assert under_a_cap(150, tmp_path, files, padded_to=200 << 20) == ["(255, 255, 255)"] * len(files)


@linux_only
def test_a_shortage_of_memory_is_transient(tmp_path):
    large = Image.new("RGB", (3000, 3000))
    files = {
        "progressive": ("JPEG", saved(large, "JPEG", progressive=True)),
        "webp": ("WEBP", saved(large, "WEBP", lossless=True, method=0)),
        "tiff": ("TIFF", saved(large, "TIFF", compression="packbits")),
    }
    assert under_a_cap(15, tmp_path, files) == ["not enough memory to decode it True"] * len(files)


def test_a_picture_past_the_limit_is_refused_from_its_header():
    bmp, gif = saved(photo(1), "BMP"), saved(photo(1), "GIF", disposal=2)
    frame = gif.index(b",\0\0\0\0") + 5
    vast = {
        "2,500": bmp[:18] + (50000).to_bytes(4, "little") * 2 + bmp[26:],
        "4,294.84": gif[:6] + b"\xff" * 4 + gif[10:],
    }
    for megapixels, data in vast.items():
        with pytest.raises(cbir.ImageError, match=f"{megapixels} megapixels is past the limit of 400"):
            load(data, 32)
    with pytest.raises(cbir.ImageError, match="MAX_IMAGE_PIXELS"):  # A frame far larger than its canvas.
        load(gif[:frame] + b"\xff" * 4 + gif[frame + 4 :], 32)


def test_memory_is_reserved_before_each_decoding_and_never_twice_at_once():
    events = []

    @contextmanager
    def reserve(nbytes):
        events.append(nbytes)
        yield
        events.append("free")

    decode(io.BytesIO(flat_jpeg(4096, 2048)), [64, 128, 0], 400, reserve)
    whole, _, eighth, _ = events
    assert events[1::2] == ["free"] * 2
    assert eighth < 4 * 4096 * 2048 < whole


def test_the_pixels_are_freed_before_their_reservation_ends(monkeypatch):
    cores, holders, render = [], [], pixels.render
    monkeypatch.setattr(pixels, "render", lambda image, *rest: cores.append(image.im) or render(image, *rest))

    @contextmanager
    def reserve(_):
        yield
        cores.append(object())
        holders.extend(map(sys.getrefcount, cores))

    decode(io.BytesIO(saved(photo(1), "BMP")), [16], 400, reserve)
    assert holders[0] == holders[1]  # Only this test still holds them.


@pytest.mark.parametrize(
    ("color_type", "channels", "depth"),
    [
        *((0, 1, depth) for depth in (1, 2, 4, 8, 16)),
        *((3, 1, depth) for depth in (1, 2, 4, 8)),
        *((kind, channels, depth) for kind, channels in [(2, 3), (4, 2), (6, 4)] for depth in (8, 16)),
    ],
)
def test_a_png_decoded_in_strips_gives_the_same_pixels(color_type, channels, depth, monkeypatch):
    random, size = np.random.default_rng(depth), (101, 77)
    rows = random.integers(0, 256, (size[1], 1 + -(-size[0] * channels * depth // 8)), np.uint8)
    rows[:, 0] %= 5  # Any bytes are valid under each of the five filters.
    palette = png_chunk(b"PLTE", random.bytes(3 << depth)) if color_type == 3 else b""
    transparent = {0: b"\0\1", 2: bytes(6), 3: b"\0\x80"}.get(color_type)
    exif = Image.Exif()
    exif[0x0112] = 6
    for before in {palette, palette + png_chunk(b"tRNS", transparent) if transparent else palette}:
        data = png(
            size, depth, color_type, zlib.compress(rows), before, png_chunk(b"eXIf", exif.tobytes()[6:])
        )
        whole = load_sizes(data, [8, 20])
        with monkeypatch.context() as patch:
            patch.setattr(png_reader, "LARGEST_WHOLE", 0)
            patch.setattr(pixels, "STRIP_PIXELS", 1500)
            in_strips = load_sizes(data, [8, 20])
            with pytest.raises(cbir.ImageError, match="truncated"):
                load(data[: len(data) * 2 // 3], 8)
        assert in_strips.full_size == whole.full_size == size[::-1]
        assert [each.image for each in in_strips.pictures.values()] == [
            each.image for each in whole.pictures.values()
        ]
