"""`cbir match`."""

import sys
from collections.abc import Iterable, Iterator

import click

from cbir.api import open_index
from cbir.cli import options, output
from cbir.cli.answers import check_targets, draw
from cbir.cli.columns import AskedColumns
from cbir.errors import CbirError, ImageError, UsageError
from cbir.images.selection import Region, parse_places
from cbir.report.records import Record, match_record
from cbir.search.filters import Filters
from cbir.search.matching import Match, MatchAnswer

NO_MATCH = 4
_COLUMNS = ["query", "rank", "path", "matches", "query_box", "box"]


@click.command("match")
@click.argument("places", metavar="[IMAGE|FOLDER]...", nargs=-1, type=options.FILE)
@options.files_from_option
@options.indexes_option
@click.option(
    "-k", type=click.IntRange(1), metavar="N", help="At most this many hits a query.  [default: all]"
)
@options.format_option
@options.null_option
@click.option("--include-self", is_flag=True, help="Keep the query's own file in the results.")
@click.option("--region", metavar="X,Y,W,H", help="Look for this box of the image, in pixels or percentages.")
@options.filter_options
@options.columns_option
@click.option(
    "--html", type=options.FILE, metavar="FILE", help="Also write a page, with the shared areas outlined."
)
@options.sheet_option
@options.show_option
def command(
    places: tuple[str, ...],
    files: list[str],
    indexes: tuple[str, ...],
    k: int | None,
    form: str | None,
    null: bool,
    include_self: bool,
    region: str | None,
    filters: Filters,
    columns: tuple[str, ...],
    html: str | None,
    sheet: str | None,
    show: bool,
) -> int:
    """Find this very picture or object, from a crop, a screenshot or a snapshot.

    Every hit is verified, and comes with the area that the two pictures share, as X,Y,W,H in each. The status is
    4 if no query has a hit. The index needs `keypoints`. An IMAGE of - is read from stdin.

    \b
    cbir index photos/ -d blend -d keypoints
    cbir match screenshot.png --html found.html
    cbir match wall.jpg --region 50%,0,50%,100% -f jsonl
    """
    chosen = output.chosen_format(form, null)
    if not (places or files):
        raise UsageError("give an image to look for")
    box = None if region is None else _region(region)
    check_targets(html, sheet)
    index = open_index(indexes or None)
    asked = AskedColumns(index, columns)
    names = _pictures(places, files)
    piped = sys.stdin.buffer.read() if "-" in names else b""
    images = [piped if name == "-" else name for name in names]
    results = index.match_each(images, k, region=box, include_self=include_self, **filters)
    statuses = {NO_MATCH}

    def answered() -> Iterator[MatchAnswer]:
        for name, image, hits in zip(names, images, results, strict=True):
            if isinstance(hits, ImageError):
                output.notice(f"error: {hits}")
                statuses.add(1)
            else:
                statuses.add(0 if hits else NO_MATCH)
                yield MatchAnswer(name, hits, image)

    answers: Iterable[MatchAnswer] = answered()
    if html or sheet or show:
        answers = list(answers)
        draw(index, answers, html, sheet, show, asked)
    if not show or form or null:
        _write(answers, chosen, null, asked, several=len(names) > 1)
    return 1 if 1 in statuses else min(statuses)


def _region(text: str) -> Region:
    x, y, width, height = parse_places(text, "X,Y,W,H")
    return x, y, width, height


def _pictures(places: tuple[str, ...], files: list[str]) -> list[str]:
    from cbir.files.inventory import find_pictures

    if not (names := find_pictures(places, files)):
        raise CbirError(f"there are no pictures in {', '.join(places) or 'the list'}")
    return names


def _write(
    answers: Iterable[MatchAnswer], form: str, null: bool, columns: AskedColumns, several: bool
) -> None:
    if form == "jsonl":
        output.write_jsonl(each for answer in answers for each in _records(answer, columns))
    elif form == "paths":
        output.write_paths((hit.path for _, _, hit in _hits(answers)), null=null)
    elif form == "csv":
        rows = [
            (query, rank, hit.path, hit.matches, *_boxes(hit), hit.status)
            for query, rank, hit in _hits(answers)
        ]
        columns.write_csv([*_COLUMNS, "status"], rows)
    elif found := list(_hits(answers)):
        header = ["query", "rank", "matches", "query_box", "box", "path", "note"]
        table = [(query, rank, hit.matches, *_boxes(hit), hit.path, hit.note) for query, rank, hit in found]
        shown = slice(0 if several else 1, None if any(hit.note for _, _, hit in found) else -1)
        columns.write_table(header[shown], [row[shown] for row in table])


def _hits(answers: Iterable[MatchAnswer]) -> Iterator[tuple[str, int, Match]]:
    """Each hit with its query and rank. A query without any gets a notice."""
    for answer in answers:
        if not answer.hits:
            output.notice(f"no match for {answer.query}")
        yield from ((answer.query, rank, hit) for rank, hit in enumerate(answer.hits, 1))


def _records(answer: MatchAnswer, columns: AskedColumns) -> Iterator[Record]:
    for rank, hit in enumerate(answer.hits, 1):
        yield match_record(answer.query, rank, hit, columns.values(hit.path))
    if not answer.hits:
        yield match_record(answer.query, None, None, columns.values(None))


def _boxes(hit: Match) -> list[str]:
    return [",".join(map(str, box)) for box in (hit.query_box, hit.box)]
