"""Private copies of the decoding libraries' Python modules.

Pillow and its plug-ins keep their settings in module globals: the pixel limit, whether truncated files load,
which formats are registered. They also report broken metadata through `warnings`. We need other settings than
the host program may have, and changing its globals would affect its other threads. So we import these modules a
second time under another name, and configure only the copy. The compiled decoders are shared.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import PIL.Image

_NO_WARNINGS = SimpleNamespace(warn=lambda *_, **__: None)
_SHARED_WITH_HOST = {
    *("_avif", "_imaging", "_imagingcms", "_imagingmath", "_webp", "ExifTags", "ImageMode", "TiffTags"),
    *("UnidentifiedImageError", "__version__", "_plugins"),
}


class _PrivatePackage(ModuleType):
    """A package whose submodules are imported, without their warnings, when they are first asked for."""

    original: str

    def __getattr__(self, name: str) -> Any:
        if self.original == "PIL" and name in _SHARED_WITH_HOST:
            return getattr(__import__("PIL", fromlist=[name]), name)
        if name.startswith("__"):
            raise AttributeError(name)
        return import_module(f"{self.__name__}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType) and hasattr(value, "warnings"):
            vars(value)["warnings"] = _NO_WARNINGS
        super().__setattr__(name, value)


def private_copy(package: str) -> Any:
    """Our own copy of a package, whose `__init__` is not run. Its attributes are its submodules."""
    if (name := f"_cbir_{package}") not in sys.modules:
        if not (spec := find_spec(package)):
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
        copy = _PrivatePackage(name)
        vars(copy).update(original=package, __path__=spec.submodule_search_locations)
        sys.modules.setdefault(name, copy)
    return sys.modules[name]


pillow = private_copy("PIL")

if TYPE_CHECKING:
    from PIL import Image as Image
else:
    Image = pillow.Image


def to_private(image: PIL.Image.Image) -> Image.Image:
    """A loaded image as one of our copy of Pillow. It shares the pixels, palette and `info`."""
    private = Image.Image()
    private.palette = image.palette
    private = private._new(image.im)
    private.info = image.info
    return private


def to_public(image: Image.Image) -> PIL.Image.Image:
    """A loaded image without a palette as an ordinary PIL image. It shares the pixels, and has no metadata."""
    return PIL.Image.Image()._new(image.im)
