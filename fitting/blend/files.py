"""What fitting reads and writes."""

from pathlib import Path

import click
import numpy as np
from PIL import Image

from cbir.arrays import Floats
from cbir.errors import CbirError
from cbir.images.decode import load

_FEWEST_PHOTOS = 8


def photos(folder: Path) -> list[Image.Image]:
    """The JPEGs under a folder, in path order."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if len(paths) < _FEWEST_PHOTOS:
        raise click.UsageError(f"{folder} holds {len(paths)} JPEGs; name a folder with thousands")
    try:
        return [load(path, 320).image for path in paths]
    except CbirError as error:
        raise click.ClickException(str(error)) from error


def save(learned: dict[str, Floats], output: Path) -> None:
    """Write one float16 record with a field for each array, which loads faster than an .npz."""
    fields = [(name, "<f2", array.shape) for name, array in learned.items()]
    with output.open("wb") as file:
        np.save(file, np.array(tuple(learned.values()), fields))
