"""Printing the answers of `cbir query`, and drawing those of `query` and `match`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from cbir.api import Index
from cbir.cli import output
from cbir.cli.columns import AskedColumns
from cbir.report.records import HIT_KEYS, hit_record
from cbir.search.results import Answer, Hit
from cbir.text import counted, trec_id

if TYPE_CHECKING:
    from cbir.report.thumbnails import A

_MEANINGS = {"changed": "changed since indexing", "out of reach": "out of reach"}
_MOST_NAMED = 5


def check_targets(html: str | None, sheet: str | None) -> None:
    """Refuse a report that could not be written, before the search."""
    if html or sheet:
        from cbir.report.targets import PAGE, SHEET, check_target

        for file, suffixes in (html, PAGE), (sheet, SHEET):
            if file:
                check_target(file, suffixes)


def draw(
    index: Index, answers: "list[A]", html: str | None, sheet: str | None, show: bool, columns: AskedColumns
) -> None:
    if not answers:
        return
    if html:
        from cbir.report.match_page import write_match_page
        from cbir.report.query_page import write_query_page

        write_page: Callable[..., None] = (
            write_query_page if isinstance(answers[0], Answer) else write_match_page
        )
        write_page(answers, index.guarded(html), details=columns.text)
    if sheet:
        from cbir.report.sheet import write_sheet

        write_sheet(answers, index.guarded(sheet), details=columns.text)
    if show:
        from cbir.report import terminal

        terminal.show(answers, details=columns.text)


def write(answers: Iterable[Answer], form: str, null: bool, several: bool, columns: AskedColumns) -> None:
    """Print the hits. Those whose files have changed or are out of reach are marked, or else named on stderr."""
    stale: dict[str, dict[str, None]] = {}

    def ranked() -> Iterator[tuple[Answer, int, Hit]]:
        for answer in answers:
            for rank, hit in enumerate(answer.hits, 1):
                if hit.status != "current":
                    stale.setdefault(hit.status, {})[hit.path] = None
                yield answer, rank, hit

    if form == "table":
        answers = list(answers)
        if answers and not any(answer.hits for answer in answers):
            output.notice("no pictures found")
        _write_table(list(ranked()), several, columns)
        return
    if form == "paths":
        output.write_paths((hit.path for _, _, hit in ranked()), null=null)
    elif form == "jsonl":
        output.write_jsonl(
            hit_record(answer.query, rank, hit, columns.values(hit.path)) for answer, rank, hit in ranked()
        )
    elif form == "csv":
        columns.write_csv(HIT_KEYS, [(answer.query, rank, *hit) for answer, rank, hit in ranked()])
    else:
        for answer, rank, hit in ranked():  # trec_eval ignores ranks, so the scores must fall strictly.
            score = len(answer.hits) + 1 - rank
            print(trec_id(answer.query), "Q0", trec_id(hit.path), rank, score, trec_id(answer.method))
    for status, paths in stale.items():
        named = ", ".join([*islice(paths, _MOST_NAMED)] + ["..."] * (len(paths) > _MOST_NAMED))
        output.notice(f"{counted(len(paths), 'result')} {_MEANINGS[status]}: {named}")


def _write_table(ranked: list[tuple[Answer, int, Hit]], several: bool, columns: AskedColumns) -> None:
    if ranked:
        shown = slice(0 if several else 1, 5 if any(hit.note for _, _, hit in ranked) else 4)
        rows = [[answer.query, rank, hit.distance, hit.path, hit.note] for answer, rank, hit in ranked]
        columns.write_table(
            ["query", "rank", "distance", "path", "note"][shown], [row[shown] for row in rows]
        )
