"""dinov2, whole process.

The peer needs PyTorch and transformers.
"""

import cbir
from benchmarks import inputs
from benchmarks.commands import one_shot
from benchmarks.harness import CBIR, PEERS, command, comparisons, faster, race, under, watched
from benchmarks.indexing import INDEX, forget, index


def main():
    comparisons()
    folder, outside = inputs.small(500), inputs.photos("ukbench1000")[0]
    cbir.describe(outside, "dinov2")  # Downloads and converts the model.
    ours, theirs = race(
        index(folder, "dinov2"), command(*PEERS, "transformers", folder), rounds=1, warm=False
    )
    faster("Indexing 500 JPEGs", ours, "transformers at 224 px", theirs, 4)
    forget()
    under("Memory of a worker", watched(CBIR, "index", folder, "-i", INDEX, "-d", "dinov2")[2], 300)
    one_shot("`query` with an outside image", CBIR, "query", outside, "-i", INDEX, target=5)
