"""The classic descriptors on Corel-1K, beside LIRE's scores, and their CPU time beside that of `hsv166`."""

import csv
import time

import cbir
from benchmarks import inputs
from benchmarks.harness import header, missed, row
from cbir import threads
from cbir.descriptors import GROUPS, Descriptor
from cbir.images.decode import load

NAMES = [*GROUPS["classic"], "imagerover", "kernel-hist", "sketch"]
MOST_TIMES = dict.fromkeys(NAMES, 4) | {"gabor": 10, "homogeneous-texture": 10, "gist": None}


def cpu_milliseconds(names, photos, rounds=5):
    """Each descriptor's least time to decode and describe a photo. They take turns, so that noise hits all alike."""

    def timed(descriptor):
        start = time.process_time()
        for photo in photos:
            descriptor(load(photo, descriptor.family.size))
        return (time.process_time() - start) / len(photos) * 1e3

    times = [[timed(Descriptor(name)) for name in names] for _ in range(rounds)]
    return dict(zip(names, map(min, zip(*times, strict=True)), strict=True))


def lire_scores():
    """LIRE's mAP, by the name of its descriptor in lower case."""
    with open(inputs.DATA / "reference" / "lire-scores.tsv", newline="") as file:
        lines = csv.DictReader(file, delimiter="\t")
        return {
            line["descriptor"].lower(): f"{float(line['mAP']):.3f}" for line in lines if line["mAP"] != "NA"
        }


def main():
    with cbir.open_index(inputs.indexed(inputs.DATA / "corel1k", *NAMES)) as index:
        results = cbir.evaluate(index, "corel", NAMES, k=[20])
    threads.become_worker()
    threads.one_blas_thread()
    times, lire = cpu_milliseconds(NAMES, inputs.photos("corel1k")[::20]), lire_scores()
    header("Descriptor", "mAP", "LIRE's", "P@20", "CPU ms", "Times `hsv166`", "Target")
    for name, result in zip(NAMES, results, strict=True):
        ratio, most = times[name] / times["hsv166"], MOST_TIMES[name]
        ours, theirs = result.measures, lire.get(name.replace("-", ""), "")
        target = f"≤ {most}×" + missed(ratio > most) if most else ""
        row(
            f"`{name}`",
            f"{ours['mAP']:.3f}",
            theirs,
            f"{ours['P@20']:.3f}",
            f"{times[name]:.2f}",
            f"{ratio:.1f}",
            target,
        )
