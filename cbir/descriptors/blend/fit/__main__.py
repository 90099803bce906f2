"""`python -m cbir.descriptors.blend.fit FOLDER` fits everything that `blend` has learned."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image
from tqdm import trange

from cbir import threads
from cbir.arrays import Array, Floats
from cbir.descriptors import blend
from cbir.descriptors.base import WORKING_SIZE
from cbir.descriptors.blend import measure
from cbir.descriptors.blend.fit import files, projection, student, teachers, views
from cbir.images.decode import load

ROUNDS = 12
"""Scenes cut from each photo."""
MAP_ROUNDS = 6
"""Those that the linear maps are fitted on."""


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default=blend.FILE)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=16_000, show_default=True, help="Of training.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the teachers' answers and the network here, for later runs on the same photos.",
)
def main(folder: Path, output: Path, seed: int, steps: int, cache: Path | None) -> None:
    """Fit `blend` on the JPEGs under FOLDER, with no labels. By default this replaces the installed numbers."""
    photos = files.photos(folder)
    for place in filter(None, [cache, output.parent]):
        place.mkdir(parents=True, exist_ok=True)
    # Sums split between threads round differently, and the same seed should give the same file.
    torch.set_num_threads(1)
    with threads.one_blas_thread():
        files.save(fit(photos, seed, steps, cache), output)


def fit(photos: list[Image.Image], seed: int, steps: int, cache: Path | None) -> dict[str, Floats]:
    """The network, and then the maps of its responses and the histograms."""

    def lesson(number: int) -> dict[str, Array]:
        return teachers.lessons(views.scenes(photos, seed, number))

    rounds = [
        _kept(cache, f"lessons-{seed}-{number}", partial(lesson, number))
        for number in trange(ROUNDS, desc="teachers", disable=None)
    ]
    lessons = {name: np.concatenate([one.pop(name) for one in rounds]) for name in list(rounds[0])}
    shares = views.shares(lessons["pixels"])
    torch.manual_seed(seed)
    learned = _kept(cache, f"network-{seed}-{steps}", partial(student.train, lessons, shares, steps))

    rng, measured = np.random.default_rng([seed, 1]), []
    for number in trange(MAP_ROUNDS, desc="maps", disable=None):
        for scene in views.scenes(photos, seed, number):
            versions = scene, views.copy(scene, rng), scene.convert("L")
            squares = [measure.squared(load(version, WORKING_SIZE).image) for version in versions]
            measured.append([measure.features(square, learned) for square in squares])
    scenes, copies, greys = np.stack(measured, axis=1)
    count = len(scenes)
    nearest = projection.kin(lessons["summary"][:count].astype(np.float32), np.arange(count) % len(photos))
    learned |= projection.fit(scenes, copies, nearest, shares[:count])
    vectors = blend.unit((scenes - learned["mean"]) @ learned["axes"])
    return learned | projection.fit_grey(greys, vectors, shares[:count])


def _kept(cache: Path | None, name: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    if cache is None:
        return compute()
    file = cache / f"{name}.npz"
    if not file.exists():
        unfinished = cache / "unfinished.npz"
        np.savez(unfinished, allow_pickle=False, **compute())
        unfinished.replace(file)
    return dict(np.load(file))


if __name__ == "__main__":
    main()
