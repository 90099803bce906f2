"""The page of search results, on which ticking good and bad ones composes the next command."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cbir.paths import PathLike
from cbir.report.page import MAX_PICTURES, write_page
from cbir.report.thumbnails import Details, first_answers, pictures_of
from cbir.search.results import Answer
from cbir.text import shell_line, shell_word

_VERDICTS = ("--like", "--unlike")


class Feedback(NamedTuple):
    """The pieces of the next command. They are quoted here, and the page's script only joins them."""

    command: str
    """Without the verdicts on hits, since those can be changed on the page."""
    words: list[str]
    """Each hit's path."""
    verdicts: list[str | None]
    """The option with which an earlier round judged each hit."""


def write_query_page(
    answers: Sequence[Answer],
    file: PathLike,
    command: Sequence[str] = ("cbir", "query"),
    *,
    details: Details = None,
) -> None:
    """Write one self-contained HTML page. An answer with `arguments` gets ticks that refine `command`."""
    shown, note = first_answers(answers, MAX_PICTURES)
    sections = [(answer, _feedback(answer, command) if answer.arguments else None) for answer in shown]
    write_page(
        "query.html",
        file,
        pictures_of(shown),
        sections=sections,
        total=len(answers),
        note=note,
        details=details,
    )


def _feedback(answer: Answer, command: Sequence[str]) -> Feedback:
    verdicts: dict[str, str | None] = dict.fromkeys(os.path.realpath(hit.path) for hit in answer.hits)
    fixed = list(command)
    for argument in answer.arguments:
        option, _, value = argument.partition("=")
        if option in _VERDICTS and os.path.realpath(value) in verdicts:
            verdicts[os.path.realpath(value)] = option
        else:
            fixed.append(argument)
    return Feedback(
        shell_line(fixed),
        [shell_word(hit.path) for hit in answer.hits],
        [verdicts[os.path.realpath(hit.path)] for hit in answer.hits],
    )
