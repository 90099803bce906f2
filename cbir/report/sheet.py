"""Contact sheets: each query with its results, in one picture."""

import os
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from PIL import Image, ImageDraw, ImageFont

from cbir.paths import PathLike
from cbir.report.targets import save_picture
from cbir.report.thumbnails import A, Details, Thumbnails, Tile, first_answers, fitted, tiles_of
from cbir.search.results import Answer
from cbir.text import printable

MAX_PICTURES = 300
"""Even at one picture a row, this keeps a sheet under JPEG's limit of 65,500 pixels a side."""

WIDTH, HEIGHT, CAPTION, GAP = 192, 128, 26, 12
MARGIN = 2 * GAP
ROW = HEIGHT + CAPTION + GAP
PAPER, WELL, RULE, INK, MUTED, ACCENT = "#ffffff", "#eef0f3", "#dde1e6", "#1b1f24", "#5f6975", "#2160c4"


def write_sheet(answers: Sequence[A], file: PathLike, *, details: Details = None) -> None:
    """Write a PNG or JPEG with each query on the left, and its results in order beside it."""
    shown, note = first_answers(answers, MAX_PICTURES)
    most = max((len(answer.hits) for answer in shown), default=0)
    columns = max(3, most) if most <= 8 else 5 if most <= 25 else 10
    heights = [ROW * max(1, -(-len(answer.hits) // columns)) + GAP for answer in shown]
    footer = note or ", ".join(dict.fromkeys(answer.method for answer in shown if answer.method))
    rows = [tiles_of(answer) for answer in shown]
    sheet = _Sheet(
        (2 * MARGIN + (columns + 1) * (WIDTH + GAP), MARGIN + sum(heights) + CAPTION),
        Thumbnails(
            (tile.source for tiles in rows for tile in tiles), 2 * WIDTH, partial(fitted, box=(WIDTH, HEIGHT))
        ),
    )
    top = MARGIN
    for answer, (query, *hits), height in zip(shown, rows, heights, strict=True):
        sheet.query(query, isinstance(answer.image, str | os.PathLike), top)
        sheet.hits(hits, "No results" if isinstance(answer, Answer) else "No match", top, columns, details)
        top += height
    sheet.text(footer, MARGIN, top + 4, sheet.image.width - 2 * MARGIN, MUTED)
    save_picture(sheet.image, file)


class _Sheet:
    def __init__(self, size: tuple[int, int], thumbnails: Thumbnails[Image.Image]) -> None:
        self.image = Image.new("RGB", size, PAPER)
        self.draw = ImageDraw.Draw(self.image)
        self.font = _font(13)
        self.thumbnails = thumbnails

    def query(self, query: Tile, is_file: bool, top: int) -> None:
        words = textwrap.fill(printable(query.name), 24, max_lines=7, placeholder="…")
        self.picture(
            self.thumbnails.get(query.source), MARGIN, top, words if query.source is None else "missing"
        )
        self.draw.rectangle(
            (MARGIN - 4, top - 4, MARGIN + WIDTH + 3, top + HEIGHT + 3), outline=ACCENT, width=2
        )
        self.caption("Query", os.path.basename(query.name) if is_file else query.name, "", MARGIN, top)

    def hits(self, hits: list[Tile], if_none: str, top: int, columns: int, details: Details) -> None:
        y = top
        for place, hit in enumerate(hits):
            row, column = divmod(place, columns)
            x, y = MARGIN + GAP + (column + 1) * (WIDTH + GAP), top + row * ROW
            self.picture(self.thumbnails.get(hit.source), x, y, "missing")
            if notes := hit.notes(details):
                self.badge(
                    textwrap.fill(printable(" · ".join(notes)), 24, max_lines=4, placeholder="…"),
                    x + 8,
                    y + HEIGHT - 8,
                )
            self.caption(str(place + 1), os.path.basename(hit.name), hit.figure, x, y)
        if not hits:
            self.text(if_none, 2 * MARGIN + WIDTH, top + HEIGHT // 2, WIDTH, MUTED)
        self.draw.line((MARGIN, y + ROW - 4, self.image.width - MARGIN, y + ROW - 4), RULE)

    def picture(self, image: Image.Image | None, x: int, y: int, absent: str) -> None:
        self.image.paste(WELL, (x, y, x + WIDTH, y + HEIGHT))
        if image is None:
            self.draw.text((x + WIDTH / 2, y + HEIGHT / 2), absent, MUTED, self.font, "mm", align="center")
        else:
            self.image.paste(image, (x + (WIDTH - image.width) // 2, y + (HEIGHT - image.height) // 2))

    def badge(self, text: str, x: int, y: int) -> None:
        left, top, right, bottom = self.draw.textbbox((x, y), text, self.font, "ld")
        self.draw.rounded_rectangle((left - 4, top - 3, right + 4, bottom + 3), 4, INK)
        self.draw.text((x, y), text, PAPER, self.font, "ld")

    def caption(self, rank: str, name: str, figure: str, x: int, y: int) -> None:
        middle = y + HEIGHT + CAPTION // 2 + 3
        before, after = (round(self.font.getlength(text)) + 7 for text in (rank, figure))
        self.draw.text((x, middle), rank, ACCENT, self.font, "lm")
        self.text(name, x + before, middle, WIDTH - before - after, INK)
        self.draw.text((x + WIDTH, middle), figure, MUTED, self.font, "rm")

    def text(self, text: str, x: int, middle: int, room: int, color: str) -> None:
        """Draw one line, shortened in the middle to fit, since names tend to differ at their ends."""
        line = whole = printable(text)
        keep = min(len(whole) // 2, room // 4)
        while keep and self.font.getlength(line) > room:
            line, keep = f"{whole[:keep]}…{whole[-keep:]}", keep - 1
        self.draw.text((x, middle), line, color, self.font, "lm")


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """A system font where there is one, since Pillow's own has few letters beyond ASCII."""
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
