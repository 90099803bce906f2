"""Fit the model that verifies matches: `python -m fitting.verification TRAINING_FOLDER CACHE_FOLDER`.

It is seeded, and no index depends on the model. Simulating the collections takes about twenty minutes, so they are
kept in the cache folder, and a fit to new evidence takes one. Empty it after a change to the simulation, the
keypoints, the votes or the alignment.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from cbir.arrays import Mask
from cbir.keypoints.verification import FILE
from fitting.verification.model import Table, as_json, fit
from fitting.verification.trials import EVERYDAY, GALLERY, Trial, distinct, trials

COLLECTIONS = [EVERYDAY] * 10 + [GALLERY] * 5
T = TypeVar("T")


def cached(file: Path, make: Callable[[], T]) -> T:
    if not file.exists():
        file.write_bytes(pickle.dumps(make()))
    made: T = pickle.loads(file.read_bytes())
    return made


def report(table: Table, accepted: Mask) -> None:
    """The results on held-out collections, for each series and each kind of view."""
    kinds = np.array([kind.split() for kind in table.kinds])
    pairs = np.column_stack([table.queries, table.rows])
    print("| Queries | Aligned pictures found | With a false hit |\n|---|---|---|")
    for name in [*np.unique(kinds[:, 0]), *np.unique(kinds[:, 1]), "all"]:
        asked = (kinds == name).any(axis=1) | (name == "all")
        true, false = (asked[table.queries] & each for each in (table.is_true, ~table.is_true))
        found, aligned = (len(np.unique(pairs[each], axis=0)) for each in (true & accepted, true))
        wrong = len(np.unique(table.queries[false & accepted]))
        print(f"| {name} | {found} of {aligned} ({found / aligned:.1%}) | {wrong} of {asked.sum()} |")


def main(training: Path, cache: Path) -> None:
    cache.mkdir(exist_ok=True)
    photos = cached(cache / "photos.pickle", lambda: distinct(training))

    def collection(seed: int) -> list[Trial]:
        return cached(cache / f"{seed}.pickle", lambda: list(trials(photos, COLLECTIONS[seed], seed)))

    table = Table.of(map(collection, range(len(COLLECTIONS))))
    model, accepted = fit(table)
    FILE.write_text(as_json(model))
    report(table, accepted)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
