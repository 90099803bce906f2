"""Commands and output forms."""

import shutil
import sys

import cbir
from benchmarks import inputs
from benchmarks.harness import (
    BARE_IMPORTS,
    CBIR,
    command,
    comparisons,
    per_query,
    race,
    under,
    within,
)

OUTSIDE = inputs.SCRATCH / "outside.jpg"


def main():
    comparisons()
    shutil.copyfile(inputs.photos("ukbench1000")[0], OUTSIDE)
    corel = inputs.indexed(inputs.DATA / "corel1k", "blend", "hsv166", "ab", "spread", "neighbors")
    one_shots(corel)
    in_python(corel)


def one_shot(what, *arguments, target=None):
    ours, bare = race(command(*arguments), command(*BARE_IMPORTS), rounds=21 if target else 5)
    within(what, ours, "bare imports", bare, target)


def one_shots(corel):
    query = [CBIR, "query", OUTSIDE, "-i"]
    for name in "blend", "hsv166":
        one_shot(f"`query` of Corel-1K, `{name}`", *query, corel, "-d", name, target=1.5)
        million = inputs.written(name, inputs.crop_vectors(name)[0])
        one_shot(f"`query` of 1,000,000, `{name}`", *query, million, target=2.5)
    script = f"import cbir; cbir.open_index({str(corel)!r}).search({str(OUTSIDE)!r})"
    one_shot("A Python script with one query", sys.executable, "-c", script)
    photos = inputs.photos("corel1k")
    for options in [
        "-f paths",
        "-f jsonl",
        "-f csv",
        "-f trec",
        "--region 9,9,99,99",
        "--at 9,9",
        "--rerank diffusion",
        "--show",
    ]:
        one_shot(f"`query {options}`", *query, corel, *options.split())
    for flag, file in ("--html", "page.html"), ("--sheet", "sheet.png"):
        one_shot(f"`query {flag}`", *query, corel, flag, inputs.SCRATCH / file)
    one_shot("`query --like --unlike`", *query, corel, "--like", photos[0], "--unlike", photos[1])
    one_shot("`query --color`", CBIR, "query", "--color", "red:60,navy", "-i", corel)
    one_shot("`query` with 1,000 indexed images", CBIR, "query", *photos, "-i", corel)
    one_shot("`query` with 1,000 outside images", CBIR, "query", *inputs.photos("ukbench1000"), "-i", corel)
    evaluate = [CBIR, "eval", "-g", "corel", "-d", "blend", "-i", corel]
    one_shot("`eval` of Corel-1K", *evaluate)
    for flag, file in ("--html", "page.html"), ("--plot", "plot.svg"):
        one_shot(f"`eval {flag}`", *evaluate, flag, inputs.SCRATCH / file)
    one_shot("`locate`", CBIR, "locate", OUTSIDE, photos[0])
    one_shot("`duplicates` of Corel-1K", CBIR, "duplicates", "-i", corel)
    one_shot("`info`", CBIR, "info", "-i", corel)
    one_shot("`methods`", CBIR, "methods")


def in_python(corel):
    index, photos = cbir.open_index(corel), inputs.photos("corel1k")[::20]
    crosta = per_query(lambda photo: index.search(photo, "ab+spread+neighbors@4", fusion="raw"), photos)
    under("Crosta's three descriptors, a query of 1,000", crosta * 1e6, 5000, "µs")
    under(
        "Their size an image",
        sum(index.vectors(name)[0].nbytes for name in ("ab", "spread", "neighbors")),
        8000,
        "bytes",
    )
    rows, queries = inputs.crop_vectors("blend")
    for label, opened, asked in (
        ("1,000", index, photos),
        ("1,000,000", cbir.open_index(inputs.written("blend", rows)), queries[:50]),
    ):
        plain = per_query(opened.search, asked)
        for how in "expand", "diffusion":
            again = per_query(lambda query, how=how, opened=opened: opened.search(query, rerank=how), asked)
            under(f"Time added by `{how}`, {label} rows", (again - plain) * 1e6, 50_000, "µs")
