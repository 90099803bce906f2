"""The page of `cbir match`: each query beside its hits, with the shared areas outlined."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cbir.paths import PathLike
from cbir.report.outlines import color_of
from cbir.report.page import MAX_PICTURES, write_page
from cbir.report.thumbnails import Details, first_answers, tiles_of

if TYPE_CHECKING:
    from cbir.search.matching import MatchAnswer

_THUMBNAIL_SIZE = 560


def write_match_page(answers: "Sequence[MatchAnswer]", file: PathLike, *, details: Details = None) -> None:
    """Write one self-contained HTML page."""
    shown, note = first_answers(answers, MAX_PICTURES // 2)  # These thumbnails take twice the bytes.
    sections = [tiles_of(answer) for answer in shown]
    write_page(
        "match.html",
        file,
        (tile.source for tiles in sections for tile in tiles),
        thumbnail_size=_THUMBNAIL_SIZE,
        sections=sections,
        total=len(answers),
        matched=sum(bool(answer.hits) for answer in answers),
        note=note,
        details=details,
        color_of=color_of,
    )
