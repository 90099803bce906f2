"""Small files with tags in them, written by Pillow or by hand."""

import io
import struct
import zlib

import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin

from cbir.images.tags import read_facts

Tag, IFD = ExifTags.Base, ExifTags.IFD
PICTURE = Image.effect_mandelbrot((32, 24), (-2, -1.5, 1, 1.5), 50).convert("RGB")
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "JXL"]
SPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "rs": "http://www.metadataworkinggroup.com/schemas/regions/",
}


def exif(main=(), photo=(), gps=(), order=">"):
    tags = Image.Exif()
    tags.endian = order
    tags.update(main)
    if photo:
        tags[IFD.Exif] = dict(photo)
    if gps:
        tags[IFD.GPSInfo] = dict(gps)
    return tags.tobytes()


def position(north, east):
    return {1: "NS"[north < 0], 2: (abs(north), 0.0, 0.0), 3: "EW"[east < 0], 4: (abs(east), 0.0, 0.0)}


def xmp(attributes="", elements=""):
    spaces = " ".join(f'xmlns:{prefix}="{space}"' for prefix, space in SPACES.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {spaces} {attributes}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def array(name, *items, kind="Bag"):
    return (
        f"<{name}><rdf:{kind}>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:{kind}></{name}>"
    )


def iptc(*datasets):
    """An APP13 segment's content."""
    content = b"".join(struct.pack(">3BH", 0x1C, 2, number, len(value)) + value for number, value in datasets)
    return b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(content).to_bytes(4) + content


def box(code, content):
    return (len(content) + 8).to_bytes(4) + code + content


def encoded(format="JPEG", picture=PICTURE, **options):
    file = io.BytesIO()
    if format == "JXL":  # The boxes around a header that says "8 by 8, and all defaults".
        tags = {b"Exif": options.get("exif") and bytes(4) + options["exif"][6:], b"xml ": options.get("xmp")}
        boxes = b"".join(box(code, content) for code, content in tags.items() if content)
        return box(b"JXL ", b"\r\n\x87\n") + box(b"ftyp", b"jxl ") + boxes + box(b"jxlc", b"\xff\n\x41\x06")
    if format == "HEIF":
        pillow_heif.from_pillow(picture).save(file, **options)
        return file.getvalue()
    if format == "PNG" and "xmp" in options:
        options["pnginfo"] = texts(**{"XML:com.adobe.xmp": options.pop("xmp").decode()})
    if format == "TIFF" and "xmp" in options:
        options["tiffinfo"] = {700: options.pop("xmp")}
    picture.save(file, format, **options)
    return file.getvalue()


def texts(**values):
    info = PngImagePlugin.PngInfo()
    for key, value in values.items():
        info.add_text(key, value, zip=True)
    return info


def with_segment(marker, content, jpeg=None):
    jpeg = jpeg or encoded()
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content + jpeg[2:]


def with_chunk(code, content):
    """A PNG with a chunk after its pixels."""
    png = encoded("PNG")
    return (
        png[:-12]
        + len(content).to_bytes(4)
        + code
        + content
        + zlib.crc32(code + content).to_bytes(4)
        + png[-12:]
    )


def facts(content, name=b"a.jpg"):
    return read_facts(io.BytesIO(content), name)
