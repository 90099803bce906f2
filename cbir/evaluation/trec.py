"""Rankings as a TREC run."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from cbir.arrays import Ints
from cbir.evaluation.truth.cases import Truth
from cbir.text import trec_id


def exported(
    rankings: Iterable[Ints], truth: Truth, paths: Sequence[str], method: str, run: TextIO
) -> Iterator[Ints]:
    """Write each ranking whole as it passes. Scores fall strictly, since trec_eval ignores the ranks."""
    ids = [truth.ids.get(row) or trec_id(path) for row, path in enumerate(paths)]
    tails = [f" {rank} {len(paths) - rank + 1} {trec_id(method)}\n" for rank in range(1, len(paths) + 1)]
    for case, ranking in zip(truth.cases, rankings, strict=True):
        image = case.query.image
        topic = ids[image] if isinstance(image, int) else truth.ids.get(str(image)) or trec_id(str(image))
        topic = trec_id(case.topic) or topic
        run.write(
            "".join(
                [f"{topic} Q0 {ids[row]}{tail}" for row, tail in zip(ranking.tolist(), tails, strict=False)]
            )
        )
        yield ranking
