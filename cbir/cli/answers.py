"""How `cbir query` prints and draws its answers."""

from collections.abc import Iterable

from cbir.cli import output
from cbir.search.results import Answer
from cbir.text import trec_id


def check_targets(html: str | None, sheet: str | None) -> None:
    """Refuse a report that could not be written, before the search."""
    if html or sheet:
        from cbir.report.targets import PAGE, SHEET, check_target

        for file, suffixes in (html, PAGE), (sheet, SHEET):
            if file:
                check_target(file, suffixes)


def draw(answers: list[Answer], html: str | None, sheet: str | None, show: bool) -> None:
    if not answers:
        return
    if html:
        from cbir.report.query_page import write_query_page

        write_query_page(answers, html)
    if sheet:
        from cbir.report.sheet import write_sheet

        write_sheet(answers, sheet)
    if show:
        from cbir.report import terminal

        terminal.show(answers)


def write(answers: Iterable[Answer], form: str, null: bool, several: bool) -> None:
    header = ("query", "rank", "path", "distance")
    ranked = ((answer, rank, hit) for answer in answers for rank, hit in enumerate(answer.hits, 1))
    rows = ((answer.query, rank, hit.path, hit.distance) for answer, rank, hit in ranked)
    if form == "paths":
        output.write_paths((path for _, _, path, _ in rows), null=null)
    elif form == "jsonl":
        output.write_jsonl(dict(zip(header, row, strict=True)) for row in rows)
    elif form == "trec":
        for answer, rank, hit in ranked:  # trec_eval ignores ranks, so the scores must fall strictly.
            print(
                trec_id(answer.query),
                "Q0",
                trec_id(hit.path),
                rank,
                len(answer.hits) + 1 - rank,
                answer.method,
            )
    elif form == "csv":
        output.write_csv(header, list(rows))
    elif not (listed := list(rows)):
        return
    elif several:
        output.write_table(["query", "rank", "distance", "path"], [(q, r, d, p) for q, r, p, d in listed])
    else:
        output.write_table(["rank", "distance", "path"], [(r, d, p) for _, r, p, d in listed])
