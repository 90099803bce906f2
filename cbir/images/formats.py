"""The picture formats that are read, and the ones that are recognised but not read."""

import io
import threading
import warnings
from contextlib import ExitStack
from importlib import import_module
from typing import IO

from PIL import Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

SUPPORTED = frozenset(
    b"jpg jpeg jpe jfif jif pjpeg mpo png apng webp avif avifs heic heics heif hif tif tiff gif bmp "
    b"ppm pgm pbm pnm".split()
)
UNSUPPORTED = frozenset(
    b"3fr arw cr2 cr3 crw dng erf iiq kdc mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f "
    b"dcm eps exr hdr ico j2k jp2 jxl pcx psb psd svg tga xcf".split()
)

# Tried in order, so that a plugin is imported only when the commoner ones have refused a file.
_PLUGINS = ["Jpeg", "Png", "Gif", "Bmp", "Ppm", "Tiff", "WebP", "Avif", "Heif"]


def open_image(file: IO[bytes]) -> Image.Image:
    """Read a file's header. Its content decides the format, and only the formats above are tried."""
    try:
        return _identify(file)
    except ValueError:
        # The JPEG and AVIF readers give up at some broken EXIF, but pass over a block with an unknown name.
        file.seek(0)
        if b"Exif" not in (head := file.read(1 << 16)):
            raise
        image = _identify(io.BytesIO(head.replace(b"Exif", b"Skip", 1) + file.read()))
    if isinstance(image, JpegImageFile):  # The orientation may yet be legible.
        image.info["exif"] = head[head.index(b"Exif") :]
    return image


def _identify(file: IO[bytes]) -> Image.Image:
    for plugin in _PLUGINS:
        if (name := plugin.upper()) not in Image.OPEN:
            if name != "HEIF":
                import_module(f"PIL.{plugin}ImagePlugin")
            else:
                import_module("pillow_heif").register_heif_opener(thumbnails=False, depth_images=False)
        try:
            return Image.open(file, formats=[name])
        except UnidentifiedImageError:
            continue
    file.seek(0)
    raise ValueError("not a picture in a supported format" if file.read(1) else "the file is empty")


class _StrictPillow:
    """While any thread is inside: no filler pixels, no warnings, and our size limit in place of Pillow's.

    These settings belong to the whole process, so the last thread to leave puts back the host program's.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._undo.enter_context(warnings.catch_warnings(action="ignore"))
                self._undo.callback(setattr, Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)
                self._undo.callback(
                    setattr, ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES
                )
                Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()


strict_pillow = _StrictPillow()
