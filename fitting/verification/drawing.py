"""Random words, logos, frames and pages, of which simulated pictures and views are made."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFont, ImageOps

Size = tuple[int, int]
Color = tuple[int, int, int]


class Studio(Random):
    """Random choices, and photos to draw with. No picture that is searched for shows one of these photos."""

    def __init__(self, seed: float, photos: Sequence[Path]) -> None:
        super().__init__(seed)
        self.photos = photos

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def between(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return float(low * (high / low) ** self.random())

    def color(self, low: int = 0, high: int = 255) -> Color:
        return self.randint(low, high), self.randint(low, high), self.randint(low, high)

    def photo(self, size: Size) -> Image.Image:
        return fitted(opened(self.choice(self.photos)), size)

    def corner(self, outer: Size, inner: Size) -> Size:
        """A place for one rectangle within another."""
        return self.randint(0, max(0, outer[0] - inner[0])), self.randint(0, max(0, outer[1] - inner[1]))

    def words(self, letters: int, lines: int = 1) -> str:
        """Lines of about so many letters. As in a language, a few words make up much of the text."""
        known, frequencies = _language()
        rows = (" ".join(self.choices(known, frequencies, k=letters // 3 + 1)) for _ in range(lines))
        return "\n".join(row[:letters] for row in rows)

    def write(
        self, image: Image.Image, at: Size, box: Size, size: float, color: Color = (0, 0, 0), outline: int = 0
    ) -> None:
        """Fill a box with lines of words."""
        text = self.words(max(2, int(2 * box[0] / size)), max(1, int(box[1] / size / 1.2)))
        text = text.upper()[: len(text) * 4 // 5 + 1] if size > 24 and self.chance(0.4) else text
        font = ImageFont.load_default(max(6, round(size)))
        ImageDraw.Draw(image).text(at, text, color, font, stroke_width=outline, stroke_fill="black")

    def logo(self, size: Size) -> Image.Image:
        """A photo in a few flat colours, or overlapping shapes, at times with a word."""
        if self.chance(0.4):
            image = ImageOps.posterize(self.photo(size), self.randint(1, 4))
        else:
            image = Image.new("RGB", size, self.color())
            draw = ImageDraw.Draw(image)
            for _ in range(self.randint(5, 10 + max(size) // 3)):
                (x, y), radius = self.corner(size, (0, 0)), self.between(3, 4 + min(size) / 4)
                points = [(x + self.gauss(0, radius), y + self.gauss(0, radius)) for _ in range(4)]
                draw.polygon(points, self.color())
        if self.chance(0.4):
            self.write(image, (2, size[1] // 3), (size[0], 1), min(size) / 3, (255, 255, 255), 1)
        return image

    def frame(self, size: Size) -> tuple[Image.Image, Size]:
        """A moulded or carved frame for a picture of that size, and the corner of its opening."""
        wood, mount = (round(max(size) * share) for share in (self.uniform(0.04, 0.16), self.uniform(0, 0.1)))
        mount *= self.chance(0.5)
        outer = size[0] + 2 * (wood + mount), size[1] + 2 * (wood + mount)
        carving = Image.new("L", outer)
        motif = self.choice((self.logo((2 * wood, 2 * wood)), self.logo(scaled(outer, 0.3)).resize(outer)))
        motif = motif if self.chance(0.7) else self.photo(outer)
        for left in range(0, outer[0], motif.width):
            for top in range(0, outer[1], motif.height):
                carving.paste(motif, (left, top))
        image = ImageOps.colorize(carving, self.color(0, 70), self.color(110, 240))
        draw = ImageDraw.Draw(image)
        for inset in [*(self.randint(0, wood) for _ in range(self.randint(0, 4))), wood]:
            box = inset, inset, outer[0] - inset, outer[1] - inset
            draw.rectangle(box, self.color(215) if inset == wood else None, self.color(0, 160), 2)
        return image, (wood + mount, wood + mount)

    def toolbar(self, size: Size) -> Image.Image:
        """Icons or words on a plain ground."""
        image, step = Image.new("RGB", size, self.color(190)), self.randint(22, 48)
        for top in range(2, size[1] - step // 2, step):
            if self.chance(0.5):
                self.write(image, (6, top), (round(size[0] * self.uniform(0.5, 1)), 1), 0.6 * step)
            else:
                for left in range(4, size[0] - step, step + self.randint(2, 30)):
                    image.paste(self.logo((step - 4, step - 4)), (left, top))
        return image

    def backdrop(self, size: Size) -> Image.Image:
        """A bare wall or table, or clutter."""
        return self.photo(size) if self.chance(0.45) else Image.new("RGB", size, self.color(60, 240))


def opened(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def fitted(image: Image.Image, size: Size) -> Image.Image:
    return ImageOps.fit(image, size, Image.Resampling.BILINEAR)


def scaled(size: Size, across: float, down: float | None = None) -> Size:
    return max(1, round(size[0] * across)), max(1, round(size[1] * (across if down is None else down)))


@cache
def _language() -> tuple[list[str], list[float]]:
    """Made-up words, with the frequencies of Zipf's law."""
    rng = Random(0)
    letters = string.ascii_lowercase + 3 * "aeiotnsh"
    known = sorted(("".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(200)), key=len)
    return known, [1 / rank for rank in range(5, 205)]
