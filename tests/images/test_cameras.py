"""What cameras and phones write: RAW, HEIC with thumbnails, JPEG XL, HDR, and colour without a profile."""

import io
import struct
import sys

import numpy as np
import pytest
from format_kit import (
    GRAINY,
    VIDEO,
    adobe_rgb_jpeg,
    deep_grey_tiff,
    dng,
    eight_bits,
    hlg,
    linear,
    lossless_jpeg,
    pq,
    stored_as,
    super_ccd_raf,
    tiff,
    tiled_heic,
    with_code_points,
)
from photo_kit import photo, saved
from PIL import Image

import cbir
from cbir.images.decode import load, load_sizes
from cbir.images.formats import identify
from cbir.images.frames import read_frames, read_header

PHOTO = photo(1, (192, 128))
OTHER = photo(2, (192, 128))


def error(source, expected=PHOTO, size=48):
    ours, theirs = (np.asarray(load(image, size).image, float) for image in (source, expected))
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_raw_is_upright_by_its_preview_and_when_developed(orientation):
    data = dng(PHOTO, preview=OTHER.resize((72, 48)), orientation=orientation)
    assert error(data, OTHER, 48) < 4
    for size in 96, 150, 0:  # At half size, and twice in full.
        assert error(data, PHOTO, size) < 4
    assert load_sizes(data, [16]).full_size == read_header(data).size == PHOTO.size


def test_a_preview_may_be_a_bitmap():
    assert error(dng(PHOTO, preview=OTHER, orientation=6, bitmap=True), OTHER) < 0.5


@pytest.mark.parametrize(
    "start",
    [
        b"II*\0\x10\0\0\0CR\2\0",
        b"\0\0\0\x18ftypcrx ",
        b"II\x1a\0\0\0HEAPCCDR",
        b"FUJIFILMCCD-RAW ",
        b"IIRO",
        b"IIU\0",
    ],
)
def test_other_makers_formats_go_to_libraw(start):
    assert identify(io.BytesIO(start + bytes(100))) == "RAW"


def test_a_raw_is_developed_where_its_preview_is_missing_barred_or_broken():
    whole = dng(PHOTO, preview=OTHER)
    scan = whole.index(b"\xff\xda") + 100
    broken = whole[:scan] + b"\xff\xd9" + whole[scan + 2 :]
    for data in dng(PHOTO), dng(PHOTO, preview=OTHER.resize((160, 120))), broken:
        assert error(data) < 4


def test_a_raw_is_known_by_its_content_and_read_by_any_name(tmp_path):
    for name in "a.tif", "b.DNG", "é.nef":
        (tmp_path / name).write_bytes(dng(PHOTO, preview=OTHER))
        assert read_header(tmp_path / name).is_raw
        assert error(tmp_path / name, OTHER) < 4
    assert cbir.build_index(tmp_path, tmp_path / "raw.h5", "hsv166", jobs=1).added == 3


def test_a_cameras_ordinary_tiff_is_no_raw():
    data = saved(PHOTO, "TIFF", tiffinfo={271: "NIKON CORPORATION", 272: "NIKON D2H"})
    assert not read_header(data).is_raw
    assert error(data) == 0


def test_a_cut_raw_is_refused_although_its_preview_is_whole():
    data = dng(photo(1, (384, 256)), preview=OTHER)
    for damaged in data[:-1000], data[: len(data) // 2].ljust(len(data), b"\0"):
        with pytest.raises(cbir.ImageError, match="truncated"):
            load(damaged, 48)


def test_a_raw_cut_before_its_sensor_s_data_is_refused():
    data = dng(PHOTO, preview=GRAINY.resize((768, 512)), bitmap=True)
    with pytest.raises(cbir.ImageError, match="truncated"):
        load(data[: len(data) // 4], 48)


def test_a_super_ccd_raw_keeps_its_shape():
    grey = photo(1, (768, 512)).convert("L").convert("RGB")
    data = super_ccd_raf(grey, OTHER)
    width, height = read_header(data).size
    assert width / height == pytest.approx(1.5, abs=0.02)
    assert error(data, OTHER) < 4
    for size in 240, 480:  # Developed at half size and in full.
        developed = load(data, size).image
        assert developed.height == pytest.approx(size / 1.5, abs=2)
        ours, theirs = (np.ravel(each.convert("L").resize((48, 32))) for each in (developed, grey))
        assert np.corrcoef(ours, theirs)[0, 1] > 0.95


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_lossless_jpeg(mode):
    data = lossless_jpeg(image := PHOTO.convert(mode))
    assert error(data, image, 0) == error(data, image, 16) == 0
    with pytest.raises(cbir.ImageError, match="truncated"):
        load(data[: len(data) // 2], 16)
    with pytest.raises(cbir.ImageError, match=r"a kind that is not read \(. × 12 bits"):
        load(lossless_jpeg(image, 12), 16)


def test_a_lossless_jpeg_whose_colours_are_unnamed_is_not_guessed_at():
    data = lossless_jpeg(PHOTO).replace(b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3", 1)
    with pytest.raises(cbir.ImageError, match="a kind that is not read"):
        load(data.replace(b"R\0G\0B", b"\1\0\2\0\3", 1), 16)


def test_a_raw_that_overstates_its_length_is_whole():
    stated = [struct.pack("<HHII", 279, 4, 1, 2 * 192 * 128 + more) for more in (0, 5000)]
    data = dng(PHOTO, preview=OTHER)
    assert stated[0] in data
    assert error(data.replace(*stated), OTHER) < 4


def test_a_raw_that_libraw_cannot_read_is_never_taken_for_its_thumbnail():
    thumbnail = {254: (4, 1), 256: 192, 257: 128, 258: (3, 8, 8, 8), 262: 2, 271: (2, *b"Maker\0"), 277: 3}
    with pytest.raises(cbir.ImageError, match="LibRaw"):
        load(tiff((thumbnail, PHOTO.tobytes()), ({256: 1, 257: 1}, b"\0")), 48)


@pytest.fixture(scope="module")
def heic():
    """As a phone writes it, with the thumbnail's data before the picture's."""
    data = saved(GRAINY, "HEIF", thumbnails=[96])
    first, table = data.index(b"mdat") + 4, data.index(b"iloc")
    offsets = data[table : table + int.from_bytes(data[table - 4 : table])]
    # The table holds the picture's length, and the thumbnail's offset, which is that far after the first.
    numbers = [int.from_bytes(offsets[at : at + 4]) for at in range(len(offsets))]
    second = next(n for n in numbers if len(data) // 2 < n < len(data) and n - first in numbers)
    moved = offsets.replace(first.to_bytes(4), (first + len(data) - second).to_bytes(4))
    moved = moved.replace(second.to_bytes(4), first.to_bytes(4))
    return data[:first].replace(offsets, moved) + data[second:] + data[first:second]


def test_a_heics_thumbnail_serves_the_sizes_that_it_covers(heic):
    whole = load(heic, 0).image
    assert 0 < error(heic, whole, 96) < 8
    assert error(heic, whole, 97) == 0
    assert next(read_frames(heic, 96)) == load(whole, 96).image
    assert load_sizes(heic, [48]).full_size == (384, 256)


def test_a_cut_heic_is_refused_although_its_thumbnail_is_whole(heic):
    for kept in len(heic) // 2, len(heic) - 400:
        for damaged in heic[:kept], heic[:kept].ljust(len(heic), b"\0"):
            with pytest.raises(cbir.ImageError):
                load(damaged, 48)


@pytest.mark.parametrize("thumbnails", [[], [96]])
def test_a_heic_that_lacks_a_tile_is_refused(thumbnails):
    data = tiled_heic(thumbnails)
    assert error(data, GRAINY) < 8
    assert error(data + VIDEO, data) == 0
    size_at, third = data.index(b"mdat") - 4, len(data) // 3
    unsized = data[:size_at] + bytes(4) + data[size_at + 4 :]  # Its data runs to the end of the file.
    assert error(unsized, data) == 0
    damaged = [whole[: len(data) * tenths // 10] for whole in (data, unsized) for tenths in (3, 6, 9)]
    damaged += [cut.ljust(len(data), b"\0") for cut in damaged]
    for each in *damaged, data[:third] + bytes(third) + data[2 * third :]:
        with pytest.raises(cbir.ImageError, match="truncated"):
            load(each, 48)


def test_a_thumbnail_that_is_turned_otherwise_is_not_used():
    exif = Image.Exif()
    exif[0x0112] = 3
    data = bytearray(saved(stored_as(PHOTO, 3), "HEIF", exif=exif.tobytes(), thumbnails=[96]))
    assert 0 < error(bytes(data), load(bytes(data), 0).image) < 8
    table = data.index(b"ipma") - 4
    data[table + int.from_bytes(data[table : table + 4]) - 1] = 0  # The last item loses its last property.
    assert error(bytes(data), load(bytes(data), 0).image) == 0


def test_no_picture_depends_on_the_other_sizes_asked_for(heic):
    for data in heic, dng(PHOTO, preview=OTHER.resize((72, 48))):
        for size, picture in load_sizes(data, [0, 16, 48, 96, 100]).pictures.items():
            assert picture.image == load(data, size).image


@pytest.mark.parametrize("form", ["HEIF", "AVIF", "PNG"])
@pytest.mark.parametrize(
    ("primaries", "codes", "curve"),
    [
        ("bt2020", (9, 16), pq),
        ("p3", (12, 16), pq),
        ("bt2020", (9, 18), hlg),
        (
            "p3",
            (12, 13),
            lambda light: np.where(light < 0.0031, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055),
        ),
    ],
)
def test_colour_named_by_code_points_is_converted(form, primaries, codes, curve):
    levels = curve(linear(PHOTO, primaries))
    assert error(with_code_points(levels, form, *codes)) < 3.5 < 5 < error(eight_bits(levels))


@pytest.mark.parametrize("codes", [(1, 1), (2, 2), (6, 6), (1, 13)])
def test_code_points_that_encoders_write_by_default_change_nothing(codes):
    assert error(with_code_points(np.asarray(PHOTO) / 255, "PNG", *codes)) == 0


def test_hdr_highlights_keep_their_order_and_mid_tones_their_level():
    light = np.repeat([0.18, 1, 2, 4, 8], 3).reshape(1, 5, 3)
    levels = load(with_code_points(pq(light), "PNG", 9, 16), 0).planes[0, 0].astype(int)
    assert abs(levels[0] - 118) <= 2
    assert (np.diff(levels) > 3).all()
    assert levels[-1] == 255


def test_adobe_rgb_is_known_by_exif():
    assert error(adobe_rgb_jpeg(PHOTO)) < 3 < 5 < error(adobe_rgb_jpeg(PHOTO, color_space=1))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("white_is_zero", [False, True])
@pytest.mark.parametrize(("bits", "stored_bits"), [(12, None), (16, None), (12, 16), (14, 16)])
def test_deep_grey_tiffs(bits, stored_bits, white_is_zero, order):
    grey = PHOTO.convert("L")
    data = deep_grey_tiff(grey, bits, stored_bits=stored_bits, white_is_zero=white_is_zero, order=order)
    assert error(data, grey) == 0


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({258: (3, 32, 32, 32), 262: 2, 277: 3, 339: (3, 3, 3, 3)}, "3 channels of 32-bit floats"),
        ({258: 14, 262: 1}, "1 channel of 14-bit integers"),
    ],
)
def test_a_tiff_that_pillow_cannot_decode_is_not_called_damaged(tags, cause):
    with pytest.raises(cbir.ImageError, match=rf"a kind that is not read \({cause}\)"):
        load(tiff(({256: 2, 257: 2, **tags}, bytes(48))), 48)


def jxl(image, **options):
    pytest.importorskip("pillow_jxl", reason="needs the jxl extra")
    return saved(image, "JXL", **options)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize("size", [(192, 128), (64, 48), (601, 37)])
def test_jpeg_xl(mode, size):
    image = PHOTO.resize(size).convert(mode)
    data = jxl(image, lossless=True, effort=1)
    assert read_header(data).size == size
    assert error(data, image) == error(data + bytes(1000), image) == 0
    with pytest.raises(cbir.ImageError, match=r"damaged .*cannot decode its data"):
        load(data[: len(data) // 2], 48)
    with pytest.raises(cbir.ImageError, match="past the limit"):
        load(data[:60], 48, max_megapixels=0.001)


@pytest.mark.parametrize(
    ("codestream", "levels"),
    [  # 20% grey, 60% grey and a transparent pixel, written by libjxl: as 16 bits, and as floats of linear light.
        ("ff0a000004e047515c080808100054004b188b15420ad8b80002fd64668e99f99819fdb11f", [51, 153, 255]),
        (
            "ff0a00000430124600458b0810100064004b188b15c2396c5c06767c81030002c099499d3933ad385125",
            [124, 203, 255],
        ),
    ],
)
def test_deep_grey_with_alpha_in_jpeg_xl(codestream, levels):
    pytest.importorskip("pillow_jxl", reason="needs the jxl extra")
    assert np.abs(load(bytes.fromhex(codestream), 0).planes[0, 0] - np.array(levels)).max() <= 1


def test_a_jpeg_packed_as_jpeg_xl_gives_the_same_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (path := tmp_path / "a.jpg").write_bytes(saved(stored_as(PHOTO, 6), "JPEG", exif=exif))
    with Image.open(path) as image:
        assert error(jxl(image, lossless_jpeg=True), path) == 0


def test_without_its_extra_a_jpeg_xl_is_tried_again_later(monkeypatch):
    data = jxl(PHOTO, effort=1)
    monkeypatch.setitem(sys.modules, "pillow_jxl", None)
    with pytest.raises(cbir.ImageError, match="'jxl' extra") as caught:
        load(data, 48)
    assert caught.value.transient


def test_the_public_raw_jpeg_xl_and_hdr_samples(shared_data):
    folder = shared_data / "more-formats"
    pytest.importorskip("pillow_jxl", reason="needs the jxl extra")
    sizes = {"nikon_d2h.nef": (2482, 1648), "panasonic_lx7.rw2": (1368, 1368), "no_preview.dng": (1920, 1080)}
    for name, size in (sizes | {"bench_oriented_brg.jxl": (606, 500)}).items():
        assert load_sizes(folder / name, [128]).full_size == size
        data = (folder / name).read_bytes()
        for percent in 10, 20, 25, 66, 80, 98:
            with pytest.raises(cbir.ImageError):
                load(data[: len(data) * percent // 100], 128)
    assert error(folder / "cosmos_hdr.avif", folder / "cosmos_sdr.avif") < 12
