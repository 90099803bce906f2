"""Results as pictures in the terminal: kitty or sixel graphics where it has them, or coloured half-blocks."""

import logging
import os
import re
import sys
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image
from rich.align import Align
from rich.color import Color
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cbir.report.thumbnails import A, Details, Source, Thumbnails, first_answers, fitted, tiles_of
from cbir.search.results import Answer
from cbir.text import printable

MAX_PICTURES = 500
COLUMNS, LINES, GAP = 24, 8, 2
"""The character cells of one picture, and between two. A cell is about twice as tall as it is wide."""

Drawer = Callable[[Image.Image], RenderableType]


def show(answers: Sequence[A], *, details: Details = None) -> None:
    """Draw each query and its results on standard output."""
    shown, note = first_answers(answers, MAX_PICTURES)
    graphics = _graphics()
    # Colour is the picture itself here, so it stays on in a pipe, and kitty's image ids need all 24 bits.
    full_color = graphics or not sys.stdout.isatty() or Console().color_system == "truecolor"
    console = Console(force_terminal=True, no_color=False, color_system="truecolor" if full_color else "256")
    thumbnails = Thumbnails(
        (tile.source for answer in shown for tile in tiles_of(answer)), 288, lambda image: image
    )
    across = max(1, (console.width + GAP) // (COLUMNS + GAP))
    for answer in shown:
        console.print(
            Text.assemble((printable(answer.query), "bold"), "  ", (printable(answer.method), "dim"))
        )
        query, *hits = tiles_of(answer)
        tiles: list[tuple[Source | None, Text]] = (
            [] if query.source is None else [(query.source, Text("query", "bold blue"))]
        )
        for rank, hit in enumerate(hits, 1):
            lead = (
                (str(rank), "bold blue"),
                (f"  {hit.figure}  {printable(' · '.join(hit.notes(details)))}".rstrip() + "\n", "dim"),
            )
            tiles.append((hit.source, Text.assemble(*lead, printable(hit.name), overflow="fold")))
        for start in range(0, len(tiles), across):
            row = [(thumbnails.get(source), caption) for source, caption in tiles[start : start + across]]
            console.print(_row(row, graphics or _half_blocks), "")
        if not answer.hits:
            console.print("No results\n" if isinstance(answer, Answer) else "No match\n")
    if note:
        console.print(Text(note))


def _row(tiles: list[tuple[Image.Image | None, Text]], draw: Drawer) -> Table:
    missing = Align.center(Text("missing", "dim"), vertical="middle", height=LINES)
    grid = Table.grid(padding=(0, GAP, 0, 0))
    for _ in tiles:
        grid.add_column(width=COLUMNS)
    grid.add_row(*(missing if image is None else draw(image) for image, _ in tiles))
    grid.add_row(*(caption for _, caption in tiles))
    return grid


def _graphics() -> Drawer | None:
    """A function that draws kitty or sixel graphics, if the terminal says within 0.1 s that it has them."""
    if not _may_ask_terminal():
        return None
    # The library logs a traceback where it has to guess the size of a cell, and the guess is good enough.
    logging.getLogger("textual_image").addHandler(logging.NullHandler())
    from textual_image import renderable  # Importing it asks the terminal.

    if renderable.Image is renderable.HalfcellImage:
        return None
    return lambda image: _selecting_colors(renderable.Image(_letterboxed(image), COLUMNS, "auto"))


def _may_ask_terminal() -> bool:
    """Whether it is safe to ask what the terminal can draw. Reading its answer would suspend a background job."""
    try:
        in_front = sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp()
        return in_front and os.isatty(0) and sys.stdout.isatty() and min(os.get_terminal_size(1)) > 0
    except OSError:
        return False


def _letterboxed(image: Image.Image) -> Image.Image:
    """The image padded to a fixed shape, so that the pictures of a row are equally tall."""
    box = Image.new("RGB", (12 * COLUMNS, 24 * LINES), "#202020")
    image = fitted(image, box.size)
    box.paste(image, ((box.width - image.width) // 2, (box.height - image.height) // 2))
    return box


def _selecting_colors(picture: RenderableType) -> RenderableType:
    """Select each sixel colour after its definition.

    textual-image 0.12, the last for Python 3.11, does not, and xterm then speckles the picture.
    """
    return Segments(
        segment._replace(text=re.sub(r"(#\d+);2;\d+;\d+;\d+", r"\g<0>\1", segment.text))
        for segment in Console(width=COLUMNS).render(picture)
    )


def _half_blocks(image: Image.Image) -> RenderableType:
    """Two pixels a cell: the upper as the colour of `▀`, and the lower as its background."""
    image = fitted(image, (COLUMNS, 2 * LINES))
    pixels = np.asarray(image.resize((image.width, image.height + image.height % 2))).tolist()
    segments = []
    for upper, lower in zip(pixels[::2], pixels[1::2], strict=True):
        for above, below in zip(upper, lower, strict=True):
            segments.append(Segment("▀", Style.from_color(Color.from_rgb(*above), Color.from_rgb(*below))))
        segments.append(Segment.line())
    return Segments(segments)
