"""Choose `LEAST_FITTING_LOGIT` of cbir/search/words.py: `python -m fitting.text_fit TRAINING_FOLDER`.

In a training picture one thing fills the frame, but in most photos it is one of several. So the library is of mosaics
of four pictures, and shows each class three times. Each class's name is searched for with and without its mosaics.
The threshold on the best logit is the one that makes the fewest mistakes of both kinds. It needs the `neural` extra,
and takes a minute.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import cbir
from cbir.descriptors import Descriptor

PICTURES = 3
"""Of each class."""
PHRASES = ("{}", "a {}", "a photo of a {}")
SIDE = 224


def mosaic(files: list[Path]) -> Image.Image:
    whole = Image.new("RGB", (2 * SIDE, 2 * SIDE))
    for at, file in enumerate(files):
        whole.paste(Image.open(file).resize((SIDE, SIDE)), (at % 2 * SIDE, at // 2 * SIDE))
    return whole


def main(folder: Path) -> None:
    classes = [each for each in sorted(folder.iterdir()) if each.is_dir() and "BACKGROUND" not in each.name]
    files = [path for each in classes for path in sorted(each.glob("*.jpg"))[:PICTURES]]
    files = [files[at] for at in np.random.default_rng(0).permutation(len(files))]
    fours = [files[at : at + 4] for at in range(0, len(files), 4)]
    vectors = np.array([cbir.describe(mosaic(four), "siglip2") for four in fours])
    siglip = Descriptor("siglip2")
    scale, bias = siglip.logits
    present, absent = [], []
    for number, each in enumerate(classes):
        phrase = PHRASES[number % len(PHRASES)].format(each.name.replace("_", " "))
        logits = scale * vectors @ siglip.describe_texts([phrase])[0] + bias
        shows = np.array([any(file.parent == each for file in four) for four in fours])
        present.append(logits[shows].max())
        absent.append(logits[~shows].max())
    thresholds = np.arange(-12, 4, 0.5)[:, None]
    false_alarms, misses = (present < thresholds).mean(axis=1), (absent >= thresholds).mean(axis=1)
    best = np.argmin(false_alarms + misses)
    for at, threshold in enumerate(thresholds[:, 0]):
        print(
            f"{threshold:5.1f}: says that nothing fits for {false_alarms[at]:4.0%} of present things and "
            f"{1 - misses[at]:4.0%} of absent ones{'  <- chosen' * int(at == best)}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
