"""Writes docs/methods.md, from the registries and from measurements: `make reference`."""

import statistics

from benchmarks import inputs
from benchmarks.harness import header, row, seconds
from benchmarks.quality import scores
from cbir import threads
from cbir.descriptors import Descriptor, Light, reference
from cbir.images.decode import load

INTRODUCTION = """# Every descriptor and metric

`make reference` writes this page, and `cbir methods` prints the same lists. [descriptors.md](descriptors.md) has
the definitions and says which to choose; [metrics.md](metrics.md) has the conventions of the distances.

## Descriptors, measured

Each has its default parameters, working size and metric. Time is one core's for a Corel-1K photo, decoding
included, on the machine of [performance.md](performance.md), which also describes the two sets. Invariances are
to a change of light intensity (I), a shift (S), both (IS), a change of light colour (C), and that with a shift (CS).
"""
LETTERS = dict(zip((light.value for light in Light), ["I", "S", "IS", "C", "CS"], strict=True))


def milliseconds(name):
    descriptor, photos = Descriptor(name), inputs.photos("corel1k")[::10]

    def describe():
        started = [descriptor.start(load(photo, descriptor.family.size)) for photo in photos]
        return started if descriptor.family.local_features else descriptor.finish(started)

    descriptor(load(photos[0], descriptor.family.size))  # Loads any model.
    if seconds(descriptor, load(photos[1], descriptor.family.size)) > 0.01:
        photos = photos[::10]
    return statistics.median(seconds(describe) for _ in range(3)) / len(photos) * 1e3


def parameters(entry):
    return ", ".join(f"`{name}={values}`".replace("|", "\\|") for name, values in entry["parameters"].items())


def main():
    descriptors = reference.descriptors()
    measured = {entry["descriptor"]: scores(entry["descriptor"]) for entry in descriptors}
    threads.become_worker()
    threads.one_blas_thread()
    print(INTRODUCTION)
    header(
        "Descriptor",
        "Metric",
        "Numbers",
        "Bytes",
        "Size",
        "ms",
        "Invariant to",
        "Corel-1K mAP",
        "P@20",
        "UKBench N-S",
    )
    for entry in descriptors:
        name, numbers = entry["descriptor"], entry["dimensions"]
        invariances = " ".join(LETTERS[light] for light in entry["invariant_to"])
        shape = (
            (f"`{entry['metric']}`", f"{numbers:,}", f"{4 * numbers:,}") if numbers else ("", "varies", "")
        )
        row(f"`{name}`", *shape, entry["size"], f"{milliseconds(name):.2f}", invariances, *measured[name])
    print("\n## Descriptors' parameters\n\nThe first value is the default.")
    print("All but `keypoints` also take [`light=grey-world`](descriptors.md#common-options-and-rules).\n")
    header("Descriptor", "What it is", "Parameters")
    for entry in descriptors:
        row(f"`{entry['descriptor']}`", entry["summary"], parameters(entry))
    descriptors = [entry for entry in descriptors if entry["dimensions"]]
    histograms = [
        entry["descriptor"] for entry in descriptors if Descriptor(entry["descriptor"]).form.histogram
    ]
    print("\n## Metrics\n\nq is the query's vector and t a stored one.")
    print(f"The histograms are {', '.join(histograms)}.\n")
    header("Metric", "What it is", "Parameters", "Suits")
    for entry in reference.metrics():
        others = [each["descriptor"] for each in descriptors if each["descriptor"] not in entry["suits"]]
        suits = "all but " + ", ".join(others) if len(others) < 10 else ", ".join(entry["suits"])
        if entry["suits"] == histograms:
            suits = "histograms"
        row(f"`{entry['metric']}`", entry["summary"].replace("|", "\\|"), parameters(entry), suits)


if __name__ == "__main__":
    main()
