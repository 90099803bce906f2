"""Choose the limits of cbir/analysis: `python -m fitting.audit INDEX`, for an index of Caltech-101 by dinov2 and blend.

Faults are planted in its pictures. Each limit is varied while the others keep their shipped values, and the best is
printed beside the shipped one. It takes about a minute.
"""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image

import cbir
from cbir.analysis import alignment, copies, misfits, quality
from cbir.analysis.space import Space, sparse_rows
from cbir.arrays import Bytes, Ints
from cbir.images.decode import load

Shape = tuple[int, int, int]
SHAPES = (60, 28, 0), (10, 28, 0), (10, 28, 15), (3, 28, 0), (70, 4, 0), (1, 40, 0)
"""A trial's labels, the pictures of each, and how many smaller classes join three of them.

Those three are loose, as a label such as "food" is.
"""
PICTURES = 3000
"""In all the trials of one shape."""
WRONG, STRANGE = 1 / 33, 1 / 60
"""The shares of wrong labels and of outliers."""
FALSE_ALARMS = 0.005
"""The share of untouched pictures that may be called blurred, or overexposed."""
NOISE = 0.005
"""A gain in merit that a picture or two can make."""

Trial = Callable[[], Ints]
"""Gives the numbers found, planted and listed: a line for wrong labels, and one for outliers."""


def choose(module: ModuleType, name: str, values: Iterable[float], merit: Callable[[], float]) -> None:
    """Print the value of a limit that has the most merit. The shipped one stays unless it is beaten by `NOISE`."""
    merits, shipped = {}, getattr(module, name)
    for value in dict.fromkeys([shipped, *values]):
        with patch.object(module, name, value):
            merits[value] = merit()
    best = max(merits, key=lambda value: merits[value] + NOISE * (value == shipped))
    print(f"{name}: {best:g} ({merits[best]:.3f}); shipped {shipped:g} ({merits[shipped]:.3f})")


def steps(first: float, last: float, step: float = 0.05) -> list[float]:
    return [round(first + step * at, 3) for at in range(round((last - first) / step) + 1)]


def f_measure(found: int, planted: int, listed: int, beta: float) -> float:
    """Recall counts `beta` times as much as precision."""
    return (1 + beta**2) * found / (beta**2 * planted + listed)


def trial(index: cbir.Index, method: str, classes: Ints, shape: Shape, seed: int, is_labelled: bool) -> Trial:
    """A collection with wrong labels, and with outliers from the other classes."""
    random, (count, size, joining) = np.random.default_rng(seed), shape
    kept = random.permutation(classes.max() + 1)[: count + joining]
    labels = np.full(len(classes), -1)
    for label, each in enumerate(kept):
        pictures = random.permutation(np.flatnonzero(classes == each))
        if label < count:
            labels[pictures[:size]] = label
        else:
            labels[pictures[: random.integers(2, 12)]] = label % 3
    members, others = np.flatnonzero(labels >= 0), np.flatnonzero(~np.isin(classes, kept))
    wrong = random.permutation(members)[: round(WRONG * len(members)) * (is_labelled and count > 1)]
    labels[wrong] = (labels[wrong] + random.integers(1, max(2, count), len(wrong))) % count
    strange = random.permutation(others)[: max(1, round(STRANGE * len(members)))]
    labels[strange] = random.integers(count, size=len(strange))
    space = Space(index.collection, method, labels >= 0)
    membership = sparse_rows(np.where(is_labelled, labels[space.rows, None], -1), 1, count)

    def run() -> Ints:
        found = misfits.find_misfits(space, membership, np.arange(len(space)))
        rows, has_label = space.rows[found.places], found.suggestions >= 0
        kinds = (rows[has_label], wrong), (rows[~has_label], strange)
        return np.array([(np.isin(its, planted).sum(), len(planted), len(its)) for its, planted in kinds])

    return run


def fit_misfits(index: cbir.Index, folders: Sequence[str]) -> None:
    for method in "dinov2", "blend":
        space = Space(index.collection, method, None)
        print(f"_UNRELATED[{space.name}]: {space.spread:.2f}")
    names = sorted(name for name in set(folders) if "BACKGROUND" not in name)
    classes = np.array([names.index(name) if name in names else -1 for name in folders])

    @cache
    def trials(method: str, shape: Shape, is_labelled: bool) -> list[Trial]:
        seeds = range(min(20, -(-PICTURES // (shape[0] * shape[1]))))
        return [trial(index, method, classes, shape, seed, is_labelled) for seed in seeds]

    def merit(is_labelled: bool = True, method: str = "dinov2", beta: float = 2) -> float:
        """Recall counts double: a false alarm costs a glance, and a miss spoils the set."""
        shapes = [shape for shape in SHAPES if is_labelled or shape[0] <= 10]
        totals = [np.sum([run() for run in trials(method, shape, is_labelled)], axis=0) for shape in shapes]
        return float(
            np.mean(
                [
                    f_measure(found, planted, listed, beta)
                    for total in totals
                    for found, planted, listed in total
                    if planted
                ]
            )
        )

    choose(misfits, "_COMPANIONS", [2, 3, 5, 10], merit)
    choose(misfits, "_FEW_VOTES", steps(0.1, 0.5, 0.1), merit)
    choose(misfits, "_FAR_FROM_CLASS", steps(0.65, 0.85), merit)
    choose(misfits, "_FAR_FROM_ALL", steps(0.35, 0.75, 0.1), merit)
    choose(misfits, "_NEAR_RIVAL", steps(0.1, 0.5, 0.1), merit)
    choose(misfits, "_FAR_FROM_RIVAL", steps(0.35, 0.75, 0.1), merit)
    # This limit is there against false alarms in loose classes, and by `blend` every class is loose.
    choose(
        misfits, "_DEVIATIONS", steps(1.5, 3.5, 0.5), lambda: (merit(beta=1) + merit(True, "blend", 1)) / 2
    )
    choose(misfits, "_FAR_FROM_GROUP", steps(0.5, 0.7), lambda: merit(is_labelled=False))


def grey(rgb: Bytes) -> Bytes:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def compressed(pixels: Bytes, jpeg_quality: int) -> Bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=jpeg_quality)
    return np.asarray(Image.open(file))


def fit_quality(photos: Sequence[Bytes]) -> None:
    """Each limit finds as many spoilt pictures as it can, within `FALSE_ALARMS`."""

    def share(kind: str, pictures: Sequence[Bytes]) -> float:
        flaws = (quality.flaw(each, grey(each)) for each in pictures)
        return sum(flaw is not None and flaw[0] == kind for flaw in flaws) / len(pictures)

    def merit(kind: str, spoilt: Sequence[Bytes]) -> Callable[[], float]:
        return lambda: share(kind, spoilt) * (share(kind, photos) <= FALSE_ALARMS)

    blurred = [np.asarray(cv2.GaussianBlur(each, (0, 0), 2), np.uint8) for each in photos[::4]]
    burnt = [compressed(np.asarray(cv2.convertScaleAbs(each, alpha=3), np.uint8), 75) for each in photos[::4]]
    choose(quality, "_SHARP", steps(0.4, 0.6), merit("blurred", blurred))
    choose(quality, "_CLIPPED_DETAIL", steps(0.1, 0.3, 0.02), merit("bright", burnt))


def edited(photo: Bytes, random: np.random.Generator) -> Bytes:
    """A grey picture, cropped, mirrored, relit, squeezed and compressed."""
    sides = (photo.shape * random.uniform(0.5, 1, 2)).astype(int)
    top, left = random.integers(photo.shape - sides + 1)
    part = photo[top : top + sides[0], left : left + sides[1]][:, :: random.choice([1, -1])]
    relit = cv2.resize((255 * (part / 255) ** random.uniform(0.6, 1.6)).astype(np.uint8), (160, 160))
    return compressed(np.asarray(relit, np.uint8), 60)


def compared(wholes: Iterable[Bytes], parts: Iterable[Bytes]) -> Iterator[tuple[float, float]]:
    """How well the layouts of each pair fit, and how well their details agree."""
    for pair in zip(wholes, parts, strict=True):
        fine, coarse = (
            np.array(
                [cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in pair], np.uint8
            )
            for side in (alignment.FINE, alignment.COARSE)
        )
        fits, windows = alignment.best_windows(coarse[0], alignment.layouts(coarse[1:]))
        yield float(fits[0]), alignment.agreement(fine[0], fine[1], int(windows[0]), alignment.FINE)


def show_copies(photos: Sequence[Bytes], neighbors: Sequence[Bytes]) -> None:
    """The limits lie in the gap between copies and look-alikes. Some nearest neighbours really are copies."""
    random = np.random.default_rng(0)
    for what, parts in ("copies", [edited(each, random) for each in photos]), ("neighbours", neighbors):
        scores = np.array([*compared(photos, parts)])
        passing = (scores >= (copies._LEAST_LAYOUT, copies._LEAST_AGREEMENT)).all(axis=1).mean()
        layout, agreement = np.percentile(scores, [2, 50, 98], axis=0).T.round(2)
        print(f"{what}: {passing:.1%} pass; percentiles 2, 50 and 98: layout {layout}, agreement {agreement}")


def main(file: str) -> None:
    index = cbir.open_index(file)
    paths = index.paths

    def read(rows: Iterable[int]) -> list[Bytes]:
        return [np.asarray(load(paths[row], quality.SIDE).image) for row in rows]

    fit_misfits(index, [Path(path).parent.name for path in paths])
    fit_quality(read(range(0, len(paths), 2)))
    nearest = Space(index.collection, "dinov2", None).graph.rows[::6, 0]
    show_copies([*map(grey, read(range(0, len(paths), 6)))], [*map(grey, read(nearest))])


if __name__ == "__main__":
    main(sys.argv[1])
