"""What the HTML pages share: templates, embedded thumbnails and links to the originals.

A page is one file that loads nothing from elsewhere. A picture that has gone or cannot be read shows as "missing".
"""

import base64
import io
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from urllib.parse import quote

import jinja2
from PIL import Image

from cbir.outputs import replacing
from cbir.paths import PathLike
from cbir.report.outlines import Outlined
from cbir.report.targets import PAGE, check_target
from cbir.report.thumbnails import Details, Source, Thumbnails
from cbir.text import counted, printable

MAX_PICTURES = 2000
"""A thumbnail takes about 20 kB, so this keeps a page small enough for a phone to open."""

THUMBNAIL_SIZE = 320


def write_page(
    template: str,
    file: PathLike,
    pictures: Iterable[Source | None],
    *,
    thumbnail_size: int = THUMBNAIL_SIZE,
    details: Details = None,
    **context: object,
) -> None:
    """Fill in a template, which may show any of `pictures`."""
    check_target(file, PAGE)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbir.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        printable=printable,
        counted=counted,
        details=details or (lambda path: ""),
        basename=os.path.basename,
        dirname=os.path.dirname,
        thumbnail=Thumbnails(pictures, thumbnail_size, _data_uri).get,
        link=partial(_link, folder=Path(file).absolute().parent),
    )
    with replacing(file) as temporary:
        environment.get_template(template).stream(context).dump(str(temporary), encoding="utf-8")


def fair_share(sizes: list[int], limit: int) -> int:
    """The most pictures, and at least one, that every section may show with no more than `limit` in all."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := limit // (len(sizes) - done)):
            return max(1, share)
        limit -= size
    return max(sizes, default=0)


def _data_uri(image: Image.Image) -> str:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=80, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def _link(source: Source, folder: Path) -> str | None:
    """The address of an original, from a page in `folder`.

    It is relative, so that a page and its photos can be moved or served together. It is absolute if they share
    no top folder, or if the page is behind a symbolic link: browsers resolve `..` without following links.
    """
    source = source.source if isinstance(source, Outlined) else source
    if not isinstance(source, str | os.PathLike):
        return None
    original = Path(source).parent.resolve() / Path(source).name
    if folder.resolve() != Path(os.path.normpath(folder)) or original.parts[:2] != folder.parts[:2]:
        return original.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(original, folder)).as_posix()))
