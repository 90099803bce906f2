"""Filters and columns.

The rows are those of the suite `searching`, with made-up columns. A search's time includes working out its mask.
"""

from functools import partial

import faiss
import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import (
    BARE_IMPORTS,
    CBIR,
    command,
    comparisons,
    faster,
    per_query,
    race,
    under,
    within,
)
from benchmarks.indexing import index as indexing
from cbir.store.columns import METADATA, Column, ColumnBuilder
from cbir.store.publishing import publishing
from cbir.store.writer import Draft

ROWS = 1_000_000
START = np.datetime64("2005-01-01T00:00:00")
STEP = np.timedelta64(600, "s")
WORDS = ["beach", "family", "café", "garden", "snow", "Zoë", "birthday", "school", "harbour", "dog"]


def main():
    comparisons()
    rows, queries = inputs.crop_vectors("blend", ROWS)
    file = inputs.written("blend", rows, "columns")
    write(file, {})
    before, columns = file.stat().st_size, made_up_columns(len(rows))
    write(file, {name: columns[name] for name in METADATA})
    growth = file.stat().st_size - before - sum(len(columns[name].encoded) for name in METADATA)
    # Each row's record also has 8 bytes by which an edited sidecar is noticed.
    under("Growth of the index a row, apart from the text", growth / len(rows) + 8, 100, "bytes")
    write(file, columns)
    searches(cbir.open_index(file), rows, queries[::40], columns["lot"].values)
    one_shots(file)
    folders = {
        "200 camera JPEGs": inputs.camera(),
        "2,000 small JPEGs": inputs.small(2000),
        "900 small JPEGs with real tags": inputs.made("tagged", tagged_copies),
    }
    for label, folder in folders.items():
        ours, without = race(indexing(folder, "blend"), indexing(folder, "blend", "--no-metadata"), rounds=3)
        within(f"Indexing {label}", ours, "`--no-metadata`", without, 1.1)


def tagged_copies(folder):
    """Each has bytes of its own, so that none reuses another's work."""
    for number, photo in enumerate(sorted((inputs.DATA / "tagged").iterdir()) * 10):
        (folder / f"{number}.jpg").write_bytes(photo.read_bytes() + b"%d" % number)


def made_up_columns(count):
    """Times that rise with the row, a random `lot`, and tags; a fifth of the pictures have a caption of their own."""
    random = np.random.default_rng(0)
    words = np.array(WORDS, object)[random.integers(len(WORDS), size=(count, 3))].tolist()
    columns = {name: Column.unknown(kind, count) for name, kind in METADATA.items()}
    texts = {
        "keywords": (each[:2] for each in words),
        "people": ([f"Person {row % 1000}", "Anna" * (row % 1000 == 0)] for row in range(count)),
        "caption": (None if row % 5 else f"Day {row} at the {each[2]}" for row, each in enumerate(words)),
    }
    for name, values in texts.items():
        builder = ColumnBuilder(columns[name])
        builder.put(slice(None), values)
        columns[name] = builder.finish()
    return columns | {
        "taken": Column("date", START + STEP * np.arange(count)),
        "lot": Column("number", random.random(count)),
    }


def write(file, columns):
    with publishing(file) as publisher:
        old = publisher.read()
        publisher.write(Draft.of(old)._replace(columns=columns), Draft(), old.coverage)


def searches(index, rows, queries, lots):
    flat = faiss.IndexFlatIP(rows.shape[1])
    flat.add(rows)
    times = (START + STEP * np.arange(len(rows))).view(np.int64)

    def peer(passing, query):
        bits = np.packbits(passing(), bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        return flat.search(query[None], 10, params=faiss.SearchParameters(sel=selector))[0][0]

    def between(first, last):
        return (first <= times) & (times <= last)

    for share in 0.001, 0.1, 0.5:
        first, last = times[[len(rows) // 4, len(rows) // 4 + int(share * len(rows)) - 1]]
        period = "..".join(str(np.datetime64(int(end), "s")) for end in (first, last))
        cases = [
            ("contiguous", {"taken": period}, partial(between, first, last)),
            ("scattered", {"where": f"lot<{share}"}, partial(np.less, lots, share)),
        ]
        for label, filters, passing in cases:
            ours, theirs = partial(index.search, **filters), partial(peer, passing)
            np.testing.assert_allclose(
                [1 - hit.distance for hit in ours(queries[0])], theirs(queries[0]), atol=1e-5
            )
            what = f"Top 10 of {len(rows):,}, {share:.1%} pass, {label}"
            faster(
                what, per_query(ours, queries), "FAISS with an `IDSelector`", per_query(theirs, queries), 3
            )


def one_shots(file):
    for option in "--taken=2005-06-01..2005-06-07", "--tag=anna", "--tag=anna cafe":
        ours, bare = race(command(CBIR, "list", "-i", file, option), command(*BARE_IMPORTS), rounds=7)
        within(f"`list {option}` of {ROWS:,}", ours, "bare imports", bare, 3)
