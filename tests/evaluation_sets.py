"""Small indexes for the tests of evaluation, and an oracle that scores them."""

from pathlib import Path

import numpy as np
import pytrec_eval
from PIL import Image

import cbir


def make_index(classes, file="cbir.h5", noise=0.6):
    """Index `{path: class}` by two made-up descriptors, in which a class is a noisy cluster."""
    random = np.random.default_rng(7)
    for path in map(Path, classes):
        path.parent.mkdir(parents=True, exist_ok=True)
        make_picture(path, random.integers(256, size=3))
    matrices = {}
    for name, length, spread in [("gch", 64, noise), ("hsv166", 166, 4 * noise)]:
        centres = {label: random.random(length) for label in dict.fromkeys(classes.values())}
        rows = np.array([centres[label] + 4 * spread * random.random(length) for label in classes.values()])
        matrices[name] = (rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)
    cbir.write_index(file, list(classes), matrices)
    return cbir.open_index(file)


def make_picture(path, color):
    Image.new("RGB", (8, 8), tuple(map(int, color))).save(path, "PNG")


def naive_ranking(index, row, include_self=False):
    """The paths by Euclidean distance of `gch`, in float64."""
    vectors = np.asarray(index.vectors("gch"), float)
    order = np.argsort(((vectors - vectors[row]) ** 2).sum(axis=1), kind="stable")
    return [index.paths[other] for other in order if include_self or other != row]


def trec_scores(index, qrels, measures, include_self=False):
    """pytrec_eval's scores of each query of `qrels`, on the naive rankings."""
    rankings = {query: naive_ranking(index, index.paths.index(query), include_self) for query in qrels}
    run = {
        query: {path: -float(rank) for rank, path in enumerate(paths)} for query, paths in rankings.items()
    }
    return pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run)


def class_qrels(classes, include_self=False):
    return {
        query: {path: 1 for path in classes if classes[path] == label and (include_self or path != query)}
        for query, label in classes.items()
    }
