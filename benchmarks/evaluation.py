"""Evaluation."""

import json
import subprocess

import faiss
import numpy as np
from scipy.spatial.distance import cdist

import cbir
from benchmarks import inputs
from benchmarks.harness import CBIR, comparisons, faster, race, row, seconds, under, watched

PRODUCT_IMAGES, PRODUCTS = 60_502, 11_316


def main():
    comparisons()
    whole_rankings()
    products()
    wrong_names()


def whole_rankings():
    for descriptor, metric, kin in ("blend", "cosine", "cosine"), ("hsv166", "l1", "cityblock"):
        rows = np.array(inputs.crop_vectors(descriptor)[0][::100])
        index = inputs.written(descriptor, rows)
        ours, theirs = race(
            lambda index=index, metric=metric: cbir.evaluate(cbir.open_index(index), "folders", None, metric),
            lambda rows=rows, kin=kin: cdist(rows, rows, kin).argsort(axis=1),
            rounds=3,
            warm=False,
        )
        faster(f"`eval` of 10,000, `{descriptor}/{metric}`", ours, "`cdist` + `argsort`", theirs, 3)


def product_set(count=PRODUCT_IMAGES):
    """A folder with vectors, an index and a labels file, shaped like the test set of Stanford Online Products.

    A product has 2 to 12 images and one of 12 categories. Some images are far noisier than others, so that, as with
    trained networks, about four queries in five succeed and some relevant images rank in the thousands.
    """

    def make(folder):
        random, classes = np.random.default_rng(0), count * PRODUCTS // PRODUCT_IMAGES
        spare = np.repeat(range(classes), np.where(random.random(classes) < 0.25, 10, 3))
        labels = np.sort(np.r_[0:classes, 0:classes, random.permutation(spare)[: count - 2 * classes]])
        centres = (
            random.normal(size=(classes, 512)) + 0.5 * random.normal(size=(12, 512))[np.arange(classes) % 12]
        )
        vectors = centres[labels] + random.lognormal(0.85, 0.3, (count, 1)) * random.normal(size=(count, 512))
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
        paths = [f"{label % 12}_final/{label}_{number}.JPG" for number, label in enumerate(labels)]
        lines = [f"{n} {label} {label % 12} {paths[n]}" for n, label in enumerate(labels)]
        (folder / "Ebay_test.txt").write_text("\n".join(["image_id class_id super_class_id path", *lines]))
        cbir.write_index(folder / "cbir.h5", [folder / path for path in paths], {"net": vectors})
        np.savez(folder / "arrays.npz", vectors=vectors, labels=labels)

    return inputs.made(f"products-{count}", make)


def with_faiss(vectors, labels):
    """hit@1 and MAP@R from a flat search, as metric-learning libraries compute them."""
    relevant, flat = np.bincount(labels)[labels] - 1, faiss.IndexFlatIP(vectors.shape[1])
    flat.add(vectors)
    hits = labels[flat.search(vectors, int(relevant.max()) + 1)[1][:, 1:]] == labels[:, None]
    ranks = np.arange(1, hits.shape[1] + 1)
    precisions = hits * hits.cumsum(axis=1) / ranks * (ranks <= relevant[:, None])
    return hits[:, 0].mean(), (precisions.sum(axis=1) / relevant).mean()


def products():
    folder = product_set()
    arrays, figures = dict(np.load(folder / "arrays.npz")), []
    command = [CBIR, "eval", "-i", folder / "cbir.h5", "-g", folder / "Ebay_test.txt", "-m", "cosine"]

    def with_cbir():
        scores = json.loads(subprocess.run([*command, "-f", "jsonl"], capture_output=True, check=True).stdout)
        figures.append((scores["hit@1"], scores["MAP@R"]))

    ours, theirs = race(with_cbir, lambda: figures.append(with_faiss(**arrays)), rounds=1, warm=False)
    assert np.allclose(*figures, atol=1e-4), figures
    faster("`eval` of 60,502 × 512, whole process, every measure", ours, "FAISS flat, top 12", theirs, 1)
    under("Its memory", watched(*command)[1], 1000)


def wrong_names():
    folder = product_set()
    file = inputs.SCRATCH / "wrong-names.txt"
    file.write_text("".join(f"query{n}.jpg answer{n}.jpg\n" for n in range(1_000_000)))

    def refuse():
        assert (
            subprocess.run(
                [CBIR, "eval", "-i", folder / "cbir.h5", "-g", file], capture_output=True
            ).returncode
            == 1
        )

    row("Refusing a million lines of wrong names", f"{seconds(refuse):.3g} s", "", "", "")
