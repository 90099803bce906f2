"""Choose `LEAST_FITTING_LOGIT` of cbir/search/words.py: `python -m fitting.text_fit TRAINING_FOLDER INDEX`.

A library holds three pictures of each class. Each class's name is searched for with and without its pictures.
The threshold is the highest that the best logit falls below for only a few of the things that are present. It needs
the `neural` extra, and takes a minute. INDEX keeps the vectors for another run.
"""

import sys
from pathlib import Path

import numpy as np

import cbir

PICTURES = 3
"""Of each class."""
FALSE_ALARMS = 0.02
"""The share of searches that may be told, wrongly, that nothing fits."""
PHRASES = ("{}", "a {}", "a photo of a {}")


def main(folder: Path, file: str) -> None:
    classes = [each for each in sorted(folder.iterdir()) if each.is_dir() and "BACKGROUND" not in each.name]
    pictures = [path for each in classes for path in sorted(each.glob("*.jpg"))[:PICTURES]]
    cbir.build_index([], file, ["siglip2"], files=pictures, jobs=1)
    index = cbir.open_index(file)
    siglip = index.collection.descriptor("siglip2")
    scale, bias = siglip.logits
    folders = np.array([Path(path).parent.name for path in index.paths])
    present, absent = [], []
    for number, each in enumerate(classes):
        phrase = PHRASES[number % len(PHRASES)].format(each.name.replace("_", " "))
        logits = scale * index.vectors("siglip2") @ siglip.describe_texts([phrase])[0] + bias
        present.append(logits[folders == each.name].max())
        absent.append(logits[folders != each.name].max())
    thresholds = np.arange(-12, 4, 0.5)[:, None]
    false_alarms, misses = (present < thresholds).mean(axis=1), (absent >= thresholds).mean(axis=1)
    best = np.flatnonzero(false_alarms <= FALSE_ALARMS)[-1]
    for at, threshold in enumerate(thresholds[:, 0]):
        print(
            f"{threshold:5.1f}: says that nothing fits for {false_alarms[at]:4.0%} of present things and "
            f"{1 - misses[at]:4.0%} of absent ones{'  <- chosen' * int(at == best)}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
