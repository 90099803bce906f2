"""Fit the model that verifies matches: `python -m fitting.verification TRAINING_FOLDER`.

It is seeded, and takes about a quarter of an hour. No index depends on the model.
"""

import sys
from pathlib import Path

import numpy as np

from cbir.arrays import Mask
from cbir.keypoints.verification import FILE
from fitting.verification.model import Table, as_json, fit
from fitting.verification.trials import distinct, trials

COLLECTIONS = 10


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


if __name__ == "__main__":
    photos = distinct(Path(sys.argv[1]))
    table = Table.of(trials(photos, seed) for seed in range(COLLECTIONS))
    model, accepted = fit(table)
    FILE.write_text(as_json(model))
    report(table, accepted)
