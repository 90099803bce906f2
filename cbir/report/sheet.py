"""Contact sheets: each query with its results, in one picture."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from PIL import Image, ImageDraw, ImageFont

from cbir.report.targets import File, save_picture
from cbir.report.thumbnails import Thumbnails, first_answers, fitted, pictures_of
from cbir.search.results import Answer
from cbir.text import printable

MAX_PICTURES = 300
"""Even at one picture a row, this keeps a sheet under JPEG's limit of 65,500 pixels a side."""

WIDTH, HEIGHT, CAPTION, GAP = 192, 128, 26, 12
MARGIN = 2 * GAP
ROW = HEIGHT + CAPTION + GAP
PAPER, WELL, RULE, INK, MUTED, ACCENT = "#ffffff", "#eef0f3", "#dde1e6", "#1b1f24", "#5f6975", "#2160c4"


def write_sheet(answers: Sequence[Answer], file: File) -> None:
    """Write a PNG or JPEG with each query on the left, and its results in order beside it."""
    shown, note = first_answers(answers, MAX_PICTURES)
    most = max((len(answer.hits) for answer in shown), default=0)
    columns = max(3, most) if most <= 8 else 5 if most <= 25 else 10
    heights = [ROW * max(1, -(-len(answer.hits) // columns)) + GAP for answer in shown]
    footer = note or ", ".join(dict.fromkeys(answer.method for answer in shown if answer.method))
    sheet = _Sheet(
        (2 * MARGIN + (columns + 1) * (WIDTH + GAP), MARGIN + sum(heights) + CAPTION),
        Thumbnails(pictures_of(shown), 2 * WIDTH, partial(fitted, box=(WIDTH, HEIGHT))),
    )
    top = MARGIN
    for answer, height in zip(shown, heights, strict=True):
        sheet.answer(answer, top, columns)
        top += height
    sheet.text(footer, MARGIN, top + 4, sheet.image.width - 2 * MARGIN, MUTED)
    save_picture(sheet.image, file)


class _Sheet:
    def __init__(self, size: tuple[int, int], thumbnails: Thumbnails[Image.Image]) -> None:
        self.image = Image.new("RGB", size, PAPER)
        self.draw = ImageDraw.Draw(self.image)
        self.font = _font(13)
        self.thumbnails = thumbnails

    def answer(self, answer: Answer, top: int, columns: int) -> None:
        absent = "no picture" if answer.image is None else "missing"
        self.picture(self.thumbnails.get(answer.image), MARGIN, top, absent)
        self.draw.rectangle(
            (MARGIN - 4, top - 4, MARGIN + WIDTH + 3, top + HEIGHT + 3), outline=ACCENT, width=2
        )
        is_file = isinstance(answer.image, str | os.PathLike)
        self.caption("Query", os.path.basename(answer.query) if is_file else answer.query, "", MARGIN, top)
        y = top
        for place, hit in enumerate(answer.hits):
            row, column = divmod(place, columns)
            x, y = MARGIN + GAP + (column + 1) * (WIDTH + GAP), top + row * ROW
            self.picture(self.thumbnails.get(hit.path), x, y, "missing")
            self.caption(str(place + 1), os.path.basename(hit.path), f"{hit.distance:.4f}", x, y)
        if not answer.hits:
            self.text("No results", 2 * MARGIN + WIDTH, top + HEIGHT // 2, WIDTH, MUTED)
        self.draw.line((MARGIN, y + ROW - 4, self.image.width - MARGIN, y + ROW - 4), RULE)

    def picture(self, image: Image.Image | None, x: int, y: int, absent: str) -> None:
        self.image.paste(WELL, (x, y, x + WIDTH, y + HEIGHT))
        if image is None:
            self.draw.text((x + WIDTH / 2, y + HEIGHT / 2), absent, MUTED, self.font, "mm")
        else:
            self.image.paste(image, (x + (WIDTH - image.width) // 2, y + (HEIGHT - image.height) // 2))

    def caption(self, rank: str, name: str, distance: str, x: int, y: int) -> None:
        middle = y + HEIGHT + CAPTION // 2 + 3
        before, after = (round(self.font.getlength(text)) + 7 for text in (rank, distance))
        self.draw.text((x, middle), rank, ACCENT, self.font, "lm")
        self.text(name, x + before, middle, WIDTH - before - after, INK)
        self.draw.text((x + WIDTH, middle), distance, MUTED, self.font, "rm")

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
