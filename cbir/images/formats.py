"""Which files are pictures, and which reader each needs. A file's content decides its format, not its name."""

import re
from functools import cache
from importlib import import_module
from typing import IO

from cbir.images.readers.base import DECODER_ERRORS, Reader, undecodable

_RAW = b"3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf raw rw2 rwl sr2 srw x3f"
_VIDEO = (
    b"360 3g2 3gp asf avi braw crm dv flv insv m2t m2ts m4v mkv mod mov mp4 mpe mpeg mpg mts mxf ogv qt r3d tod "
    b"vob vro webm wmv"
)
SUPPORTED = frozenset(
    b"jpg jpeg jpe jfif jif pjpeg mpo png apng webp avif avifs heic heics heif hif jxl tif tiff gif bmp "
    b"ppm pgm pbm pnm".split()
    + _RAW.split()
)
"""The suffixes of the files that are read."""
UNSUPPORTED = frozenset(
    b"dcm dcr eps exr fff gpr hdr ico insp j2k jp2 kdc mef mos pcx psb psd srf svg tga xcf".split()
    + _VIDEO.split()
)
"""The suffixes of pictures and videos that are not read, but counted so that the user learns of them."""

_SIGNATURES = {  # How a file of each format starts. The first that matches decides.
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,6}avi[fs])",
    "HEIF": rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)",
    "RAW": rb"....ftypcrx |II....HEAPCCDR|FUJIFILM|IIU\0|IIR[OS]|MMOR|\0MRM|FOVb",
    "TIFF": rb"II[*+]\0|MM\0[*+]|MM\*\0|II\0\*",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "PPM": rb"P[1-6f]\s",
    "JXL": rb"\xff\n|\0\0\0\x0cJXL ",
    "VIDEO": rb"....(?:ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()), re.DOTALL
)
_READERS = {  # The module and the class. Each is imported, with its library, when its first file is met.
    "JPEG": ("jpeg", "JpegReader"),
    "PNG": ("png", "PngReader"),
    "WEBP": ("webp", "WebpReader"),
    "AVIF": ("heif", "AvifReader"),
    "HEIF": ("heif", "HeifReader"),
    "RAW": ("raw", "RawReader"),
    "TIFF": ("tiff", "TiffReader"),
    "JXL": ("jxl", "JxlReader"),
    "GIF": ("plain", "GifReader"),
    "BMP": ("plain", "BmpReader"),
    "PPM": ("plain", "PpmReader"),
}


def identify(file: IO[bytes]) -> str:
    """The name of a file's format."""
    file.seek(0)
    if not (match := _SIGNATURE.match(head := file.read(48))):
        raise ValueError("not a picture in a supported format" if head else "the file is empty")
    if match.lastgroup == "VIDEO":
        raise ValueError("a video, not a picture")
    if match.lastgroup == "TIFF":
        from cbir.images.readers.tiff import is_camera_raw

        return "RAW" if is_camera_raw(file) else "TIFF"
    return str(match.lastgroup)


def open_reader(file: IO[bytes], max_megapixels: float) -> Reader:
    """Read a file's header, and refuse a picture of more than `max_megapixels`."""
    format = identify(file)
    try:
        return _reader_class(format)(file, format, max_megapixels)
    except DECODER_ERRORS as error:
        raise undecodable(format, error) from error


@cache
def _reader_class(format: str) -> type[Reader]:
    module, name = _READERS[format]
    reader: type[Reader] = getattr(import_module(f"cbir.images.readers.{module}"), name)
    return reader
