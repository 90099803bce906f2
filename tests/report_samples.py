"""Pictures, answers and results for the tests of reports."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from cbir.evaluation.results import Failure, Result
from cbir.search.results import Answer, Hit

COLORS = {"red": (200, 30, 30), "green": (30, 160, 60), "blue": (30, 60, 200)}

AWKWARD_NAMES = [
    "two  spaces.png",
    'it\'s "quoted".png',
    "$(echo x)`echo y`$HOME!!*.png",
    "-dash.png",
    "~tilde #hash ?query %41&amp;.png",
    "javascript:void(0).png",
    "<b>bold<b> {{ 7 }} [red]x.png",
    "back\\slash's\nnew line\r\t\x1b[2J.png",
    "写真 é\u00a0\u202e.png",
    os.fsdecode(b"caf\xe9f.png"),
]


def paint(path, color=COLORS["red"], size=(60, 40), **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path, **options)
    return os.fspath(path)


def answer(query="red.png", paths=("green.png", "blue.png"), options=()):
    hits = [Hit(path, rank / 8) for rank, path in enumerate(paths, 1)]
    return Answer(query, hits, "hsv166/l1", query, (*options, query))


def result(method="hsv166/l1", scores=(0.9, 0.2, 0.4), **changes):
    """Red, green and blue as queries. Each finds the other two, and only the second is relevant."""
    paths = [f"{name}.png" for name in COLORS]
    return Result(
        method=method,
        protocol="corel",
        headline="mAP",
        shown=("P@1", "mAP"),
        per_query={"P@1": np.array([1.0, 0, 0]), "mAP": np.array(scores)},
        query_paths=paths,
        query_classes=["warm", "cold", "cold"],
        precision_recall=np.linspace(1, 0.5, 11),
        precision_at=np.array([0.75, 0.5]),
        worst=[
            Failure(
                query, score, [(path, bool(at)) for at, path in enumerate(p for p in paths if p != query)]
            )
            for score, query in sorted(zip(scores, paths, strict=True))
        ],
    )._replace(**changes)
