"""A file's extended attributes, in which file managers keep tags, comments and ratings."""

import errno
import sys

from cbir.images.tags.blocks import Block, Kind


def attribute_blocks(path: str | bytes) -> list[Block]:
    if sys.platform == "win32":
        return []
    if sys.platform == "darwin":
        from xattr import getxattr, listxattr
    else:
        from os import getxattr, listxattr

    try:
        names = listxattr(path)
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOSYS):
            raise
        return []
    return [
        Block(
            Kind.TEXT if name.startswith("user.xdg.") else Kind.OTHER,
            f"attribute {name}",
            getxattr(path, name),
        )
        for name in names
    ]
