"""Writes docs/methods.md, from the registries and from the measured figures in reference.csv.

With no options it measures nothing. `--times` first times every descriptor again, and `--scores` first scores each
again, which is slow. Names limit both, as in `python -m benchmarks.reference --times --scores lbp`.
"""

import argparse
import csv
import inspect
import time
from pathlib import Path

from cbir import threads
from cbir.descriptors import FAMILIES, Descriptor, reference
from cbir.images.decode import load
from cbir.metrics import METRICS

TOP = Path(__file__).parents[1]
PAGE, FIGURES = TOP / "docs" / "methods.md", Path(__file__).with_suffix(".csv")
SCORES = "mAP", "P@20", "N-S"
TEMPLATE = """# Every descriptor and metric

`cbir methods NAME` prints the full definition of each, with its parameters and paper. `cbir methods options spaces`
prints what the descriptors share. [classic.md](classic.md) says which to choose. `python -m benchmarks.reference`
writes this page.

## Descriptors

The figures are for default parameters. CPU ms is the time to decode and describe one Corel-1K photo on one core.
Higher scores are better: mAP runs to 1, and N-S to 4. These two sets guided the design of `blend` and `keypoints`.
[performance.md](performance.md) describes the sets and the machine.

|Descriptor|What it is|Metric|Numbers|CPU ms|Corel-1K mAP|UKBench N-S|
|---|---|---|--:|--:|--:|--:|
{descriptors}

## Metrics

q is the query's vector and t a stored one. Smaller is closer.

|Metric|What it is|
|---|---|
{metrics}
"""


def read_figures():
    with FIGURES.open(newline="") as file:
        return {line["descriptor"]: line for line in csv.DictReader(file)}


def write_figures(figures):
    with FIGURES.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["descriptor", "ms", *SCORES], lineterminator="\n")
        writer.writeheader()
        writer.writerows(figures[name] for name in sorted(figures))


def built_in(kind, definitions):
    """The entries of the descriptors or metrics that no plug-in added, each with a link to its module."""
    for name, definition in sorted(definitions.items()):
        if definition.__module__.startswith("cbir."):
            entry = next(entry for entry in reference.lookup(name) if next(iter(entry)) == kind)
            yield entry, f"[`{name}`](../{Path(inspect.getfile(definition)).relative_to(TOP).as_posix()})"


def table_row(*cells):
    return "|" + "|".join(cell.replace("|", "\\|").replace("*", "\\*") for cell in cells) + "|"


def page(figures):
    """The text of docs/methods.md."""
    descriptors = []
    for entry, link in built_in("descriptor", {name: family.function for name, family in FAMILIES.items()}):
        shape = (
            (f"`{entry['metric']}`", f"{entry['dimensions']:,}") if entry["dimensions"] else ("", "varies")
        )
        measured = (figures.get(entry["descriptor"], {}).get(column, "") for column in ("ms", "mAP", "N-S"))
        descriptors.append(table_row(link, entry["summary"], *shape, *measured))
    metrics = [table_row(link, entry["summary"]) for entry, link in built_in("metric", METRICS)]
    return TEMPLATE.format(descriptors="\n".join(descriptors), metrics="\n".join(metrics))


def cpu_milliseconds(name, photos):
    """The least of three rounds' CPU time to decode and describe a photo. A slow descriptor gets a tenth of them."""
    descriptor = Descriptor(name)

    def timed(some):
        start = time.process_time()
        started = [descriptor.start(load(photo, descriptor.family.size)) for photo in some]
        if not descriptor.family.local_features:
            descriptor.finish(started)
        return (time.process_time() - start) / len(some) * 1e3

    timed(photos[:1])  # Loads any model.
    chosen = photos[::10] if timed(photos[1:2]) > 10 else photos
    return min(timed(chosen) for _ in range(3))


def measure(figures, names, *, scores, times):
    """Replace these descriptors' figures."""
    from benchmarks import inputs, quality

    for name in names:
        line = figures.setdefault(name, {"descriptor": name})
        if scores:
            line.update(zip(SCORES, quality.scores(name), strict=True))
    if times:
        threads.become_worker()
        with threads.one_blas_thread():
            for name in names:
                figures[name]["ms"] = f"{cpu_milliseconds(name, inputs.photos('corel1k')[::10]):.2f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--times", action="store_true")
    parser.add_argument("--scores", action="store_true")
    parser.add_argument("names", nargs="*", metavar="DESCRIPTOR")
    arguments, figures = parser.parse_args(), read_figures()
    if wrong := [name for name in arguments.names if name not in FAMILIES]:
        parser.error(f"no descriptor is called {', '.join(wrong)}")
    if arguments.times or arguments.scores:
        names = arguments.names or [name for name, family in FAMILIES.items() if family.built_in]
        measure(figures, names, scores=arguments.scores, times=arguments.times)
        write_figures(figures)
    PAGE.write_text(page(figures), encoding="utf-8")


if __name__ == "__main__":
    main()
