"""One picture gives nearly the same pixels, however it was saved."""

import struct
import zlib

import numpy as np
import pytest
from format_kit import cut_out, keyed_png, png_chunk, stored_as
from photo_kit import photo, saved
from PIL import Image, ImageCms

import cbir
from cbir.images.decode import load, load_sizes

PHOTO = photo(1, (192, 128))
GREY = np.asarray(PHOTO.convert("L"))
PILLOW = int(Image.__version__.split(".")[0])
TAGGED = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"]


def error(source, expected=PHOTO):
    """The mean difference, in levels, at a working size."""
    ours, theirs = (np.asarray(load(image, 48).image, float) for image in (source, expected))
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).mean()


@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        *((form, "RGB", {}) for form in [*TAGGED, "GIF", "BMP", "PPM"]),
        *((form, "L", {}) for form in [*TAGGED, "GIF", "BMP", "PPM"]),
        *((form, "P", {}) for form in ["PNG", "TIFF", "BMP"]),
        *((form, "1", {}) for form in ["PNG", "TIFF", "BMP", "PPM"]),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"restart_marker_rows": 1}),
        ("JPEG", "CMYK", {}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "LAB", {}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    ],
)
def test_formats_and_modes(form, mode, options):
    image = PHOTO.quantize() if mode == "P" else PHOTO.convert(mode)
    assert error(saved(image, form, **options), GREY if mode in "L1" else PHOTO) < (6 if mode == "1" else 3)


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "TIFF", "MPO", "AVIF", "HEIF"])
def test_the_first_frame_is_used(form):
    assert error(saved(PHOTO, form, save_all=True, append_images=[photo(2, PHOTO.size)])) < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("form", [*TAGGED, "TIFF/tiff_lzw", "TIFF/L"])
def test_each_orientation_is_applied_once(form, orientation):
    form, _, variant = form.partition("/")
    upright = GREY if variant == "L" else np.asarray(PHOTO)
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"compression": variant} if variant == "tiff_lzw" else {}
    data = saved(stored_as(upright, orientation), form, exif=exif.tobytes(), **options)
    assert error(data, upright) < 3
    assert load_sizes(data, [16, 0]).full_size == PHOTO.size


@pytest.mark.parametrize("form", TAGGED)
def test_broken_exif_does_not_cost_the_image(form):
    exif = Image.Exif()
    exif.update({0x010F: "a camera maker", 0x011A: 72.0, 0x0128: 2})
    exif.get_ifd(0x8769)[0x9003] = "2020:01:02 03:04:05"
    data = saved(PHOTO, form, exif=exif.tobytes())
    if form == "TIFF":  # Its own tags are its EXIF, so only the pointer to the rest and the rest may break.
        pointer = data.index(struct.pack("<HHI", 0x8769, 4, 1))
        places = [*range(pointer + 2, pointer + 12), *range(data.index(b"2020") - 18, data.index(b"2020"))]
    else:
        start = data.index(b"MM\0*")
        places = range(start, start + len(exif.tobytes()) - 6)
    for place in places:
        for byte in b"\0", b"\xff", b"\2":
            broken = bytearray(data[:place] + byte + data[place + 1 :])
            if form == "PNG":
                struct.pack_into(">I", broken, places.stop, zlib.crc32(broken[start - 4 : places.stop]))
            assert error(bytes(broken)) < 3, place


@pytest.mark.parametrize(
    ("form", "tags"),
    [
        ("JPEG", {0x011A: b"\1", 0x0128: 2}),
        pytest.param(
            "TIFF", {0xA005: 8}, marks=pytest.mark.skipif(PILLOW < 13, reason="older Pillows refuse the file")
        ),
        ("TIFF", {0x8769: 2**31}),
        ("TIFF", {0x8825: 3}),
    ],
)
def test_the_orientation_outlives_other_broken_tags(form, tags):
    entries = [(0x0112, 3, 1, 6)]
    entries += [
        (tag, 7, 1, 1) if isinstance(value, bytes) else (tag, 4, 1, value) for tag, value in tags.items()
    ]
    turned = PHOTO.transpose(Image.Transpose.ROTATE_90)
    if form == "TIFF":
        data = saved(turned, form, tiffinfo={0x0112: 6, 0xC000: 70000})
        data = data.replace(struct.pack("<HHII", 0xC000, 4, 1, 70000), struct.pack("<HHII", *entries[1]))
    else:
        table = b"".join(struct.pack("<HHII", *entry) for entry in entries)
        data = saved(turned, form, exif=b"Exif\0\0II*\0\x08\0\0\0\3\0" + table + bytes(4))
    assert error(data) < 3


@pytest.mark.parametrize(
    ("form", "dtype", "white"),
    [
        ("PNG", "u2", 65535),
        ("PPM", "u2", 65535),
        ("TIFF", "u2", 65535),
        ("TIFF", ">u2", 65535),
        ("TIFF", "i4", 255),
        ("TIFF", "i4", 65535),
        ("TIFF", "i4", 2**31 - 1),
        ("TIFF", "f4", 1),
        ("TIFF", "f4", 255),
        ("TIFF", "f4", 65535),
    ],
)
def test_deep_grey_is_scaled(form, dtype, white):
    assert error(saved(Image.fromarray((GREY / 255 * white).astype(dtype)), form), GREY) < 0.6


def test_unsigned_32_bit_grey_is_not_read_as_signed():
    data = saved(Image.fromarray((GREY * np.uint32(0x01010101)).view("i4")), "TIFF")
    signed, unsigned = (struct.pack("<HHIH", 0x0153, 3, 1, kind) for kind in (2, 1))
    assert error(data.replace(signed, unsigned), GREY) < 0.6


def test_floats_that_are_not_numbers_do_not_spoil_the_rest():
    values = (GREY / 255).astype("f4")
    values[0, :3] = np.nan, np.inf, -np.inf
    assert error(saved(Image.fromarray(values), "TIFF"), GREY) < 0.6


@pytest.mark.parametrize(
    ("form", "mode"),
    [*((form, "RGBA") for form in TAGGED[1:]), ("PNG", "LA"), ("TIFF", "LA"), ("PNG", "P"), ("GIF", "RGBA")],
)
def test_a_shape_drawn_only_in_alpha_is_seen_on_white(form, mode):
    shape = np.zeros((128, 192), np.uint8)
    shape[32:96, 16:112] = 255
    image = Image.new("RGBA", PHOTO.size)
    image.putalpha(Image.fromarray(shape))
    assert error(saved(image.convert(mode), form), 255 - shape) < 2


@pytest.mark.parametrize("form", ["PNG", "GIF", "WEBP"])
def test_a_white_shape_is_seen_on_black(form):
    for color in "white", "#f4f4f4":
        assert error(saved(cut_out(color), form), cut_out(color).convert("RGB")) < 2


@pytest.mark.parametrize(
    ("depth", "color_type", "key", "row"),
    [(2, 0, [1], b"\x40"), (4, 0, [3], b"\x30"), (16, 2, [0x8000, 0x4000, 0], b"\x80\0\x40" + bytes(9))],
)
def test_a_transparent_colour_is_known_at_every_depth(depth, color_type, key, row):
    assert load(keyed_png(depth, color_type, key, row), 0).planes[0].tolist() == [[255, 0]]


def test_what_shows_on_white_stays_on_white():
    page = Image.new("RGBA", (192, 128), "white")
    page.paste("black", (20, 20, 150, 24))
    page.paste((0, 0, 0, 0), (0, 0, 30, 10))
    for image in page, cut_out("yellow"), cut_out("#c0c0c0"), Image.new("RGBA", (9, 9)):
        assert load(image, 48).image.getpixel((0, 0)) == (255, 255, 255)


def test_long_metadata_does_not_cost_a_png():
    data = saved(PHOTO, "PNG")
    text = zlib.compress(b"<step/>" * 2_000_000)
    chunks = png_chunk(b"zTXt", b"history\0\0" + text) + png_chunk(
        b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + text
    )
    assert error(data[:33] + chunks + data[33:]) == error(data[:-12] + chunks + data[-12:]) == 0
    assert error(data[:33] + chunks * 9 + data[33:]) == 0  # Past Pillow's limit for all texts together.


def icc_profile(space, kind, connection, tags):
    """A version 2 ICC profile with these tags."""
    white = icc_numbers(0.9642, 1, 0.8249)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white, **tags}
    table, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, tag in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(tag))
        data += tag + bytes(-len(tag) % 4)
    head = struct.pack(">I4xI4s4s4s12x4s28x", start + len(data), 0x02100000, kind, space, connection, b"acsp")
    return (head + white).ljust(128, b"\0") + table + data


def icc_numbers(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


# The primaries' XYZ under D50, a column each.
SRGB = [[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]]
WIDE = {
    "Display P3": [[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]],
    "Adobe RGB": [[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]],
}


@pytest.mark.parametrize("space", WIDE)
@pytest.mark.parametrize("form", TAGGED)
def test_wide_gamut_profiles_are_converted(form, space):
    levels = np.asarray(PHOTO) / 255
    linear = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    wide = (linear @ np.linalg.solve(WIDE[space], SRGB).T).clip(0, 1) ** (256 / 563)
    image = Image.fromarray(np.rint(wide * 255).astype("u1"))
    tags = {}
    for name, primary in zip([b"r", b"g", b"b"], np.transpose(WIDE[space]), strict=True):
        tags[name + b"XYZ"] = b"XYZ \0\0\0\0" + icc_numbers(*primary)
        tags[name + b"TRC"] = struct.pack(">4s4xIH", b"curv", 1, 563)
    profile = icc_profile(b"RGB ", b"mntr", b"XYZ ", tags)
    assert error(saved(image, form, icc_profile=profile)) < 3.5 < 5 < error(image)


@pytest.mark.parametrize("form", ["JPEG", "TIFF"])
def test_a_cmyk_profile_is_converted(form):
    """This press prints L* 100 to 0 with its cyan ink and nothing with the others: half cyan is sRGB 119."""
    ramp, corners = bytes(range(256)), bytes([255, 128, 128] * 8 + [0, 128, 128] * 8)
    table = b"mft1\0\0\0\0\4\3\2\0" + icc_numbers(*np.eye(3).ravel()) + ramp * 4 + corners + ramp * 3
    profile = icc_profile(b"CMYK", b"prtr", b"Lab ", {b"A2B0": table})
    data = saved(Image.new("CMYK", (48, 32), (128, 30, 0, 0)), form, icc_profile=profile)
    assert error(data, np.full((32, 48), 119, "u1")) < 3


def test_srgb_and_useless_profiles_change_nothing():
    srgb, lab = (ImageCms.ImageCmsProfile(ImageCms.createProfile(name)).tobytes() for name in ("sRGB", "LAB"))
    for profile in srgb, lab, srgb[:200], b"nonsense":
        assert error(saved(PHOTO, "PNG", icc_profile=profile)) == 0


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (5000, 1), (300, 200)])
@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_tiny_thin_and_flat_pictures(form, size):
    vector = cbir.describe(saved(Image.new("RGB", size, (128, 128, 128)), form), "hsv166")
    assert vector.max() == vector.sum() == 1


def test_a_picture_does_not_depend_on_the_other_sizes_asked_for():
    data = saved(photo(1, (1001, 667)), "JPEG")
    for size, picture in load_sizes(data, [0, 64, 100, 128, 400, 2000]).pictures.items():
        assert picture.image == load(data, size).image


def test_every_public_format_sample_is_read(shared_data, tmp_path):
    rows = [line.split("\t") for line in (shared_data / "formats/MANIFEST.tsv").read_text().splitlines()[1:]]
    summary = cbir.build_index(shared_data / "formats", tmp_path / "formats.h5", "hsv166")
    assert (summary.added, summary.skipped, summary.unsupported) == (len(rows), {}, {})
