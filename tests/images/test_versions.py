"""An update describes again the files that an older decoder misread, and only those."""

import numpy as np
import pytest
from format_kit import (
    adobe_rgb_jpeg,
    cut_out,
    deep_grey_tiff,
    dng,
    keyed_png,
    linear,
    pq,
    super_ccd_raf,
    tiled_heic,
    with_code_points,
)
from photo_kit import photo, saved

from cbir.images.readers.base import Reader
from cbir.images.versions import DECODER_VERSION, was_misread

PHOTO = photo(1, (96, 64))
GREY = PHOTO.convert("L")
MISREAD = {
    "raw": lambda: dng(PHOTO, preview=PHOTO),
    "pq": lambda: with_code_points(pq(linear(PHOTO, "bt2020")), "HEIF", 9, 16),
    "p3": lambda: with_code_points(np.asarray(PHOTO) / 255, "AVIF", 12, 13),
    "cut heic": lambda: tiled_heic()[:-5000],
    "adobe": lambda: adobe_rgb_jpeg(PHOTO),
    "12-bit": lambda: deep_grey_tiff(GREY, 12),
    "negative": lambda: deep_grey_tiff(GREY, 16, white_is_zero=True),
    "white shape": lambda: saved(cut_out("white"), "PNG"),
    "transparent grey": lambda: keyed_png(4, 0, [3], b"\x30"),
    "white gif": lambda: saved(cut_out("white"), "GIF"),
}


@pytest.mark.parametrize("kind", MISREAD)
def test_what_version_1_misread(kind, tmp_path):
    (path := tmp_path / "picture").write_bytes(MISREAD[kind]())
    assert was_misread(path, 1)
    assert not was_misread(path, DECODER_VERSION)


def test_what_version_2_misread(tmp_path):
    path, raw = tmp_path / "picture", dng(PHOTO, preview=PHOTO)
    for data in super_ccd_raf(photo(1, (768, 512)), PHOTO), raw[:-5000]:
        path.write_bytes(data)
        assert was_misread(path, 2)
    for data in raw, adobe_rgb_jpeg(PHOTO), saved(cut_out("white"), "PNG"):
        path.write_bytes(data)
        assert not was_misread(path, 2)


def test_other_files_are_left_alone_and_only_transparent_ones_are_decoded(tmp_path, monkeypatch):
    (path := tmp_path / "picture").write_bytes(saved(cut_out("red"), "PNG"))
    assert not was_misread(path, 1)
    decoded = []
    monkeypatch.setattr(Reader, "read", lambda reader, sizes: decoded.append(reader))
    files = [saved(PHOTO, form) for form in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "GIF")]
    for data in *files, deep_grey_tiff(GREY, 16), b"no picture":
        path.write_bytes(data)
        assert not was_misread(path, 1)
    assert not was_misread(tmp_path / "missing", 1)
    assert not decoded
