"""Pillow's settings hold for a whole process, so cbir changes them only in its own: the command line and workers.

A picture that is decoded in a user's program, or on a Dask worker, follows that process's settings:

- `PIL.Image.MAX_IMAGE_PIXELS` limits TIFF, WebP, GIF and query regions.
- `PIL.ImageFile.LOAD_TRUNCATED_IMAGES` decides whether a truncated GIF, BMP, PPM or uncompressed TIFF is refused.
- `pillow_heif.options.THUMBNAILS` decides whether a HEIC's thumbnail may be used.
"""

import sys
import warnings

_is_own_process = False


def configure_pillow() -> None:
    """Silence Pillow's warnings about broken metadata and large pictures, and let `allow_pixels` act."""
    global _is_own_process
    _is_own_process = True
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # A forked worker has its parent's settings, and these two change what is decoded.
    if module := sys.modules.get("PIL.ImageFile"):
        vars(module).update(LOAD_TRUNCATED_IMAGES=False)
    if module := sys.modules.get("pillow_heif.options"):
        vars(module).update(THUMBNAILS=True)


def allow_pixels(count: int) -> None:
    """Raise Pillow's limit, if need be, for a picture that is within ours."""
    from PIL import Image

    if _is_own_process and Image.MAX_IMAGE_PIXELS and count > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = count
