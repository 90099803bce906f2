"""Files that Pillow cannot write, made by hand from the formats' specifications."""

import io
import struct
import zlib

import numpy as np
from photo_kit import photo, saved
from PIL import Image

# From linear sRGB to linear RGB in other primaries, as ITU-R BT.2087, SMPTE EG 432-1 and Adobe publish them.
FROM_SRGB = {
    "srgb": np.eye(3),
    "bt2020": [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
    "p3": [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
    "adobe": [[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]],
}
_GRAIN = np.random.default_rng(0).normal(0, 8, (256, 384, 3))
GRAINY = Image.fromarray((np.asarray(photo(1, (384, 256))) + _GRAIN).clip(0, 255).astype("u1"))


def linear(image, primaries="srgb"):
    levels = np.asarray(image) / 255
    light = np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return light @ np.transpose(FROM_SRGB[primaries])


def eight_bits(levels):
    return Image.fromarray(np.rint(levels * 255).astype("u1"))


def stored_as(image, orientation):
    """The pixels that show as `image` under an EXIF orientation."""
    down, across = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
    flipped = np.asarray(image)[::down, ::across]
    return Image.fromarray(flipped.swapaxes(0, 1) if orientation > 4 else flipped)


def tiff(*pictures, order="<"):
    """A TIFF of (tags, data) pairs, in one strip each. A second is a sub-directory of the first."""
    codes = {1: "B", 2: "B", 3: "H", 4: "I", 5: "I", 10: "i"}
    out = bytearray((b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8))
    data_at = 1024 * len(pictures)
    for number, (tags, data) in enumerate(pictures):
        tags = {**tags, 273: (4, data_at), 278: tags[257], 279: (4, len(data))}
        if number + 1 < len(pictures):
            tags[330] = (4, 1024)
        data_at += len(data)
        values_at, values = len(out) + 6 + 12 * len(tags), b""
        out += struct.pack(order + "H", len(tags))
        for tag, entry in sorted(tags.items()):
            kind, *numbers = entry if isinstance(entry, tuple) else (3, entry)
            packed = struct.pack(order + codes[kind] * len(numbers), *numbers)
            out += struct.pack(order + "HHI", tag, kind, len(numbers) // (2 if kind in (5, 10) else 1))
            out += (
                packed.ljust(4, b"\0")
                if len(packed) <= 4
                else struct.pack(order + "I", values_at + len(values))
            )
            values += packed if len(packed) > 4 else b""
        out = (out + bytes(4) + values).ljust(1024 * (number + 1), b"\0")
    return bytes(out) + b"".join(data for _, data in pictures)


def dng(scene, preview=None, orientation=1, *, bitmap=False):
    """A DNG whose sensor saw `scene` through sRGB filters, with a JPEG or a bitmap of `preview`."""
    light = linear(stored_as(scene, orientation))
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    height, width = mosaic.shape
    sensor = {254: (4, 0), 256: width, 257: height, 258: 16, 259: 1, 262: 32803, 277: 1}
    sensor |= {33421: (3, 2, 2), 33422: (1, 0, 1, 1, 2), 50717: 65535}
    from_xyz = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    camera = {
        271: (2, *b"Maker\0"),
        272: (2, *b"Model\0"),
        274: orientation,
        50706: (1, 1, 4, 0, 0),
        50778: 21,
    }
    camera |= {50721: (10, *(part for value in from_xyz for part in (value, 10000))), 50728: (5, *[1] * 6)}
    samples = np.rint(mosaic * 65535).astype("<u2").tobytes()
    if preview is None:
        return tiff((sensor | camera, samples))
    preview = stored_as(preview, orientation)
    tags = {254: (4, 1), 256: preview.width, 257: preview.height, 258: (3, 8, 8, 8), 259: 7, 262: 6, 277: 3}
    if bitmap:
        return tiff((tags | camera | {259: 1, 262: 2}, preview.tobytes()), (sensor, samples))
    return tiff((tags | camera, saved(preview, "JPEG")), (sensor, samples))


def super_ccd_raf(scene, preview):
    """A Fuji RAF whose sensor saw a grey `scene`. Each stored row holds two of the sensor's staggered rows."""
    exif = Image.Exif()
    exif.update({0x010F: "FUJIFILM", 0x0110: "FinePix S5000"})
    jpeg = saved(preview, "JPEG", exif=exif)
    width, height = scene.width, scene.height // 2
    light = linear(scene.resize((width, height)))[..., 1]
    samples = np.rint(light * 4000).astype("<u2").tobytes()
    size = struct.pack(">HH", height, width)
    fields = {0x100: size, 0x121: size, 0x130: bytes(4), 0x2FF0: struct.pack(">4H", *[256] * 4)}
    table = len(fields).to_bytes(4) + b"".join(
        struct.pack(">HH", tag, len(v)) + v for tag, v in fields.items()
    )
    places = 160, len(jpeg), 160 + len(jpeg), len(table), 160 + len(jpeg) + len(table), len(samples)
    head = b"FUJIFILMCCD-RAW 0201FF000000FinePix S5000".ljust(84, b"\0") + struct.pack(">6I", *places)
    return head.ljust(160, b"\0") + jpeg + table + samples


def lossless_jpeg(image, bits=8):
    """A JPEG of the lossless process (T.81, annex H), in which each sample is predicted by the one to its left."""
    samples = np.atleast_3d(image).astype(int) << bits - 8
    predicted = np.roll(samples, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = samples[:-1, 0], 1 << bits - 1
    code = ""
    for difference in (
        (samples - predicted).ravel().tolist()
    ):  # Its length in five bits, and then its own bits.
        size = abs(difference).bit_length()
        code += f"{size:05b}" + (
            f"{difference - (difference < 0) & (1 << size) - 1:0{size}b}" if size else ""
        )
    code += "1" * (-len(code) % 8)
    names = b"RGB"[: samples.shape[2]]
    segments = {
        0xC3: struct.pack(">BHHB", bits, *samples.shape) + b"".join(bytes([name, 0x11, 0]) for name in names),
        0xC4: bytes([0, 0, 0, 0, 0, 17, *[0] * 11, *range(17)]),
        0xDA: bytes([len(names), *(byte for name in names for byte in (name, 0)), 1, 0, 0]),
    }
    head = b"".join(
        struct.pack(">BBH", 255, marker, len(each) + 2) + each for marker, each in segments.items()
    )
    return (
        b"\xff\xd8" + head + int(code, 2).to_bytes(len(code) // 8).replace(b"\xff", b"\xff\0") + b"\xff\xd9"
    )


def tiled_heic(thumbnails=()):
    """`GRAINY` as a grid of six tiles. Phones store their pictures so."""
    return saved(GRAINY, "HEIF", tile_size=128, thumbnails=list(thumbnails))


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def png(size, depth, color_type, compressed, before=b"", after=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, color_type, 0, 0, 0))
    data = b"".join(png_chunk(b"IDAT", compressed[at : at + 5000]) for at in range(0, len(compressed), 5000))
    return b"\x89PNG\r\n\x1a\n" + header + before + data + after + png_chunk(b"IEND", b"")


def keyed_png(depth, color_type, key, row):
    """A 2×1 picture of one packed row, in which the samples `key` stand for transparent."""
    transparency = png_chunk(b"tRNS", struct.pack(f">{len(key)}H", *key))
    return png((2, 1), depth, color_type, zlib.compress(b"\0" + row), transparency)


def flat_png(side):
    """A half-transparent red square of any size, which is never whole in memory."""
    deflater = zlib.compressobj(1)
    first = deflater.compress(b"\0" + b"\xff\0\0\x80" * side) + deflater.flush(zlib.Z_FULL_FLUSH)
    row = b"\2" + bytes(4 * side)  # The same as the row above.
    return png(
        (side, side), 8, 6, first + (deflater.compress(row) + deflater.flush(zlib.Z_FULL_FLUSH)) * side
    )


def flat_jpeg(width, height):
    """A JPEG of any size, made by repeating one coded 16×16 block."""
    data = saved(Image.new("RGB", (32, 16), "red"), "JPEG", restart_marker_blocks=1)
    size_at, scan_at = data.index(b"\xff\xc0") + 5, data.index(b"\xff\xda") + 14
    block = data[scan_at : data.index(b"\xff\xd0", scan_at)]
    eight = b"".join(block + bytes([0xFF, 0xD0 + number]) for number in range(8))
    head = data[:size_at] + struct.pack(">HH", height, width) + data[size_at + 4 : scan_at]
    return head + (eight * (width * height // 256 // 8))[:-2] + b"\xff\xd9"


def with_code_points(levels, form, primaries, curve):
    """A file of (H, W, 3) levels from 0 to 1, whose space is named by ITU-T H.273's code points."""
    if form == "HEIF":
        import pillow_heif

        samples = np.rint(levels * 65535).astype("<u2").tobytes()
        options = {"color_primaries": primaries, "transfer_characteristics": curve, "chroma": 444}
        heif = pillow_heif.from_bytes("RGB;16", levels.shape[1::-1], samples)
        heif.save(file := io.BytesIO(), quality=90, enc_params={"preset": "ultrafast"}, **options)
        return file.getvalue()
    data = saved(eight_bits(levels), form, subsampling="4:4:4")
    if form == "PNG":
        return data[:33] + png_chunk(b"cICP", bytes([primaries, curve, 0, 1])) + data[33:]
    at = data.index(b"colrnclx") + 8
    return data[:at] + struct.pack(">HH", primaries, curve) + data[at + 4 :]


def pq(light):
    power = (light * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(light):
    shown = light * 203 / 1000
    scene = shown * np.maximum(shown @ [0.2627, 0.6780, 0.0593], 1e-9)[..., None] ** (-0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def adobe_rgb_jpeg(image, color_space=0xFFFF):
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0xA001: color_space, 0xA005: {1: "R03"}})
    return saved(eight_bits(linear(image, "adobe") ** (256 / 563)), "JPEG", exif=exif)


def deep_grey_tiff(grey, bits, *, stored_bits=None, white_is_zero=False, order="<"):
    samples = np.rint(np.asarray(grey) / 255 * (2**bits - 1)).astype("u2")
    samples = 2**bits - 1 - samples if white_is_zero else samples
    tags = {
        256: grey.width,
        257: grey.height,
        258: stored_bits or bits,
        259: 1,
        262: int(not white_is_zero),
        277: 1,
    }
    if tags[258] == 12:
        data = np.packbits(np.unpackbits(samples.astype(">u2").view("u1")).reshape(-1, 16)[:, 4:]).tobytes()
    else:
        data = samples.astype(order + "u2").tobytes()
    return tiff((tags | ({281: 2**bits - 1} if stored_bits else {}), data), order=order)


def cut_out(color, size=(192, 128)):
    """A rectangle of one colour on transparency."""
    image = Image.new("RGBA", size)
    image.paste(color, (size[0] // 12, size[1] // 4, size[0] * 7 // 12, size[1] * 3 // 4))
    return image


VIDEO = b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(6000)
