"""The picture of a reconstruction from eigenimages."""

import numpy as np
from PIL import Image, ImageDraw

from cbir.paths import PathLike
from cbir.report.targets import save_picture
from cbir.search.eigenimages import Reconstruction

_TILE, _GAP, _CAPTION = 128, 8, 16
_COLUMNS = 8
_MOST_SHOWN = 40
_LEVELS_A_DEVIATION = 50


def write_reconstruction(reconstruction: Reconstruction, file: PathLike) -> None:
    """Draw the picture, its reconstruction and the collection's mean, and below them the leading eigenimages."""
    original, rebuilt, coefficients, mean, eigenimages = reconstruction
    tiles = {0: ("picture", original), 1: (f"rebuilt from {len(coefficients)}", rebuilt), 2: ("mean", mean)}
    for at, eigenimage in enumerate(eigenimages[:_MOST_SHOWN]):
        tiles[_COLUMNS + at] = f"{at + 1}: {coefficients[at]:+.2f}", eigenimage * len(eigenimage)
    width, height = _TILE + _GAP, _TILE + _CAPTION + _GAP
    sheet = Image.new("L", (_GAP + _COLUMNS * width, _GAP + (max(tiles) // _COLUMNS + 1) * height), "white")
    for place, (caption, values) in tiles.items():
        left, top = _GAP + place % _COLUMNS * width, _GAP + place // _COLUMNS * height
        tile = Image.fromarray((128 + _LEVELS_A_DEVIATION * values).clip(0, 255).astype(np.uint8))
        sheet.paste(tile.resize((_TILE, _TILE), Image.Resampling.BICUBIC), (left, top))
        ImageDraw.Draw(sheet).text((left, top + _TILE + 2), caption, fill="black")
    save_picture(sheet, file)
