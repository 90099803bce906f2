"""Results as flat records: one for each method, class or query. Each is a line of JSON or a row of a table."""

from collections.abc import Iterable, Iterator, Sequence

from cbir.errors import UsageError
from cbir.evaluation.gates import Baseline
from cbir.evaluation.results import RESIDUAL, ClassScores, Result

Record = dict[str, object]
Table = tuple[list[str], list[list[object]]]


def by_method(results: Iterable[Result]) -> Iterator[Record]:
    for result in results:
        record = _about(result) | {"size": result.size, "truth": result.truth}
        record |= {"queries": result.queries, "unscored": result.unscored} | result.measures
        yield record | {"comparison": result.comparison._asdict()} if result.comparison else record


def by_class(results: Iterable[Result]) -> Iterator[Record]:
    for result in results:
        for name, (queries, measures) in _classes(result).items():
            yield _about(result) | {"class": name, "queries": queries} | measures


def class_table(results: Sequence[Result]) -> Table:
    """The headline measure, with a row for each class and a column for each method."""
    columns = list(map(_classes, results))
    rows: list[list[object]] = []
    for name in dict.fromkeys(name for column in columns for name in column):
        cells = [column.get(name) for column in columns]
        scores = [cell and cell.measures[results[0].headline] for cell in cells]
        rows.append([name, max(cell.queries for cell in cells if cell), *scores])
    return [f"{results[0].headline} by class", "queries", *(result.label for result in results)], rows


def _classes(result: Result) -> dict[str, ClassScores]:
    if not result.query_classes:
        raise UsageError("this ground truth does not put each query in one class; try --per-query")
    return result.per_class


def by_query(results: Iterable[Result]) -> Iterator[Record]:
    for result in results:
        for at, path in enumerate(result.query_paths):
            label = {"class": result.query_classes[at]} if result.query_classes else {}
            scores = {name: float(scores[at]) for name, scores in result.per_query.items()}
            yield _about(result) | {"query": path} | label | scores


def _about(result: Result) -> Record:
    """What was measured, with any setting that is not the default."""
    settings = {
        "fusion": None if result.fusion == "gauss" else result.fusion,
        "rerank": result.rerank,
        "approximate": result.approximate or None,
        "feedback": result.feedback if result.protocol.endswith(RESIDUAL) else None,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return {"method": result.method, **given, "protocol": result.protocol}


def table(records: Iterable[Record], like: Result) -> Table:
    """Records with only the measures that `like` shows, and only the columns that have a value somewhere."""
    hidden = (like.per_query.keys() - like.shown) | {"size", "truth"}
    kept = [{key: value for key, value in record.items() if key not in hidden} for record in records]
    header = list(
        dict.fromkeys(
            ["method", "fusion", "rerank", "approximate", *(key for record in kept for key in record)]
        )
    )
    header = [key for key in header if any(record.get(key) is not None for record in kept)]
    return header, [
        [record.get(key, {"rerank": "none", "approximate": False}.get(key)) for key in header]
        for record in kept
    ]


def summary_table(results: Sequence[Result], baseline: Baseline | None = None) -> Table:
    """A row for each method, with the change in its headline measure from another method and from `baseline`."""
    records = []
    for result, record in zip(results, by_method(results), strict=True):
        record["comparison"] = None
        record["unscored"] = result.unscored if any(other.unscored for other in results) else None
        record[f"{result.headline} vs baseline"] = baseline and baseline.change(result)
        if lead := result.comparison:
            against = "no feedback" if result.feedback else "first"
            record |= {
                f"{lead.measure} vs {against}": lead.difference,
                "95% low": lead.low,
                "95% high": lead.high,
            }
        records.append(record)
    return table(records, results[0])
