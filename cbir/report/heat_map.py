"""The picture of where `locate` found a model's colours."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from cbir.images.decode import ImageLike, load_sizes
from cbir.paths import PathLike
from cbir.report.targets import save_picture
from cbir.search.backprojection import Location

_SIZE = 1024


def write_heat_map(location: Location, scene: ImageLike, file: PathLike) -> None:
    """Draw the heat, from black through red to yellow, over a faint scene, with the box in white."""
    pictures, (full_width, _), _ = load_sizes(scene, [_SIZE])
    faint = pictures[_SIZE].image.convert("L").convert("RGB")
    heat = Image.fromarray((location.heat * (255 / (location.heat.max() or 1))).astype(np.uint8))
    heat = ImageOps.colorize(heat.resize(faint.size, Image.Resampling.BILINEAR), "black", "yellow", "crimson")
    image, scale = Image.blend(faint, heat, 0.75), faint.width / full_width
    box = location.left, location.top, location.left + location.width, location.top + location.height
    ImageDraw.Draw(image).rectangle([edge * scale for edge in box], outline="white", width=2)
    save_picture(image, file)
