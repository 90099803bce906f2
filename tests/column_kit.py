"""Indexes with chosen columns, and small photos with tags in them."""

import numpy as np
from PIL import Image
from tag_kit import Tag, array, encoded, exif, position, xmp

import cbir
from cbir.store.columns import METADATA, Column, ColumnBuilder
from cbir.store.publishing import publishing
from cbir.store.writer import Draft


def index_with(file, names, kinds=(), vectors=None, **values):
    """An index of vectors under sorted names. Each keyword is a column; `kinds` gives the types of the user's."""
    assert names == sorted(names)
    vectors = np.random.default_rng(0).random((len(names), 4), np.float32) if vectors is None else vectors
    cbir.import_vectors("v", vectors, names, file, metric="l2")
    columns = {}
    for name, kind in (METADATA | dict(kinds)).items():
        builder = ColumnBuilder(Column.unknown(kind, len(names)))
        builder.put(slice(None), values.get(name, [None] * len(names)))
        columns[name] = builder.finish()
    with publishing(file) as publisher:
        old = publisher.read()
        publisher.write(Draft.of(old)._replace(columns=columns), Draft(), old.coverage)
    return cbir.open_index(file)


def save_photo(path, source, taken=None, camera=None, place=None, keywords=(), caption=None, **options):
    """A JPEG of the picture `source`, with tags."""
    main = {Tag.Model: camera, Tag.ImageDescription: caption}
    tags = exif(
        {tag: value for tag, value in main.items() if value},
        {Tag.DateTimeOriginal: taken} if taken else (),
        position(*place) if place else (),
    )
    picture = source if isinstance(source, Image.Image) else Image.open(source)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        encoded("JPEG", picture, exif=tags, xmp=xmp("", array("dc:subject", *keywords)), **options)
    )


def holiday(folder, samples):
    """Six photos in `folder`, below a folder that is named after a person."""
    split, canon = (43.5, 16.5), "Canon EOS 5D"
    save_photo(
        folder / "2015/a.jpg", samples / "100.jpg", "2015:06:20 14:03:00", canon, split, ["Zoë", "beach"]
    )
    save_photo(
        folder / "2015/b.jpg", samples / "101.jpg", "2015:08:31 23:59:59", "NIKON D90", caption="=A <b>dog"
    )
    save_photo(folder / "2015/c.jpg", samples / "200.jpg", "2015:09:01 00:00:00", canon, (-17.0, -179.5))
    save_photo(folder / "old/a.jpg", samples / "300.jpg", "1999:12:24 18:00:00", keywords=["Anna Berg"])
    save_photo(folder / "old/beach01.jpg", samples / "400.jpg")
    save_photo(folder / "old/beaches.jpg", samples / "102.jpg")
