"""Labelling, and words that refine a search."""

import re
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np

import cbir
from benchmarks import inputs
from benchmarks.harness import header, row

NAMES = "african people,beach,ancient buildings,bus,dinosaur,elephant,flower,horse,mountain,food".split(",")  # noqa: SIM905
SUBJECTS = {
    "a dog": "dogs?",
    "a child": "boys?|girls?|child|children|kids?",
    "a woman": "woman|women|lady",
    "a man": "man|men",
}
SETTINGS = {
    "in the water": "water|pool|lake|ocean|river",
    "in the snow": "snow|snowy",
    "on the grass": "grass|grassy|field",
    "in the street": "street|sidewalk|city",
    "on a beach": "beach|sand",
    "on a bicycle": "bike|bicycle|bikes",
}


def trial(index, method, kinds, random):
    """For each picture that is no example: whether its label is right, and the confidence."""
    truth = np.array([int(Path(path).stem) // 100 for path in index.paths])
    classes = random.permutation(10)[:kinds]
    if method == "names":
        labelling = index.label(names=[NAMES[each] for each in classes])
    else:
        rows = np.concatenate([random.choice(np.flatnonzero(truth == each), 5, False) for each in classes])
        labelling = index.label({index.paths[at]: NAMES[truth[at]] for at in rows}, method)
    return [
        (label == NAMES[kind], confidence)
        for (path, label, confidence), kind in zip(labelling, truth, strict=True)
        if path not in labelling.examples
    ]


def labelling(index):
    """Corel-1K with all ten classes labelled, and with three, which leaves most pictures without a label."""
    header(
        "Labels of Corel-1K from",
        "Classes",
        "Right",
        "Mean confidence",
        "Right at 0.9 or more",
        "Of all right",
    )
    for method, kinds in product(["blend", "dinov2", "siglip2", "names"], [10, 3]):
        trials = [trial(index, method, kinds, np.random.default_rng(seed)) for seed in range(10)]
        right, confidence = np.concatenate(trials).T
        sure = confidence >= 0.9
        shares = right.mean(), confidence.mean(), right[sure].mean(), sure[right > 0].mean()
        source = "their names" if method == "names" else f"five examples each, `{method}`"
        row(source, kinds, *(f"{share:.1%}" for share in shares))


def refining(index):
    """A photo shows a subject or a setting if its five captions name it at least twice."""
    captions = defaultdict(str)
    for line in (inputs.DATA / "captioned.tsv").read_text().splitlines()[1:]:
        text, name = line.split("\t")
        captions[Path(name).name] += f" {text.lower()}"
    shows = {
        words: np.array(
            [len(re.findall(rf"\b({names})\b", captions[Path(path).name])) > 1 for path in index.paths]
        )
        for words, names in (SUBJECTS | SETTINGS).items()
    }
    shares = defaultdict(list)
    for subject, setting in product(SUBJECTS, SETTINGS):
        both, elsewhere = shows[subject] & shows[setting], shows[subject] & ~shows[setting]
        if both.sum() < 3:
            continue
        away, there = np.flatnonzero(elsewhere)[:10].tolist(), np.flatnonzero(both)[:5].tolist()
        for name, queries in {
            "A photo of the subject elsewhere": [cbir.Query(at) for at in away],
            "... with `--text SETTING`": [cbir.Query(at, text=setting) for at in away],
            "`--text SETTING` alone": [cbir.Query(text=setting)],
            "A photo of the subject in the setting": [cbir.Query(at) for at in there],
            "... with `--not SETTING`": [cbir.Query(at, not_text=setting) for at in there],
        }.items():
            top = index.nearest(queries, "siglip2").rows
            shares[name].append([each[top].mean() for each in (shows[subject], shows[setting], both)])
    header("Top ten of the captioned photos for", "Show the subject", "The setting", "Both")
    for name, each in shares.items():
        row(name, *(f"{share:.0%}" for share in np.mean(each, axis=0)))


def main():
    labelling(cbir.open_index(inputs.indexed(inputs.DATA / "corel1k", "blend", "dinov2", "siglip2")))
    print()
    refining(cbir.open_index(inputs.indexed(inputs.DATA / "captioned", "siglip2")))
