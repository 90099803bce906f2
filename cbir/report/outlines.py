"""Drawing the areas that a query shares with its matches."""

from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from cbir.images.decode import ImageLike

COLORS = ("#ffd60a", "#3ee0f5", "#ff6bd6", "#7df05a", "#ff9433", "#b9a2ff")
"""For a query's first hit, its second and so on, and then round again."""

_SMOOTH = 3  # Pillow draws jagged lines, so they are drawn this many times too large and then reduced.


class Outlined(NamedTuple):
    """A picture with areas to mark, each as the rank of its hit and its corners in full-size pixels."""

    source: ImageLike
    areas: tuple[tuple[int, tuple[tuple[int, int], ...]], ...]


def color_of(rank: int) -> str:
    return COLORS[(rank - 1) % len(COLORS)]


def draw(picture: Outlined, image: Image.Image, full_size: tuple[int, int]) -> Image.Image:
    """A reduced copy of the picture, dimmed outside the areas. Each is outlined, and numbered if there are several."""
    size = image.width * _SMOOTH, image.height * _SMOOTH
    scale, width = max(size) / max(full_size), max(2 * _SMOOTH, max(size) // 130)
    polygons = [
        (rank, [(x * scale, y * scale) for x, y in corners]) for rank, corners in reversed(picture.areas)
    ]
    layer = Image.new("RGBA", size, (0, 0, 0, 120))
    pen = ImageDraw.Draw(layer)
    for _, corners in polygons:
        pen.polygon(corners, (0, 0, 0, 0))
    for rank, corners in polygons:
        pen.line([*corners, *corners[:2]], color_of(rank), width, "curve")
    radius = 4 * width
    for rank, corners in polygons if len(polygons) > 1 else []:
        x, y = (
            min(max(at, radius), side - radius) for at, side in zip(min(corners, key=sum), size, strict=True)
        )
        pen.circle((x, y), radius, color_of(rank))
        pen.text((x, y), str(rank), "black", ImageFont.load_default(1.4 * radius), "mm")
    return Image.alpha_composite(image.convert("RGBA"), layer.reduce(_SMOOTH)).convert("RGB")
