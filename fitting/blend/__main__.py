"""`python -m fitting.blend FOLDER` fits the network and the linear maps of `blend`."""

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
from cbir.descriptors.blend.network import Network
from cbir.images.decode import load
from fitting.blend import files, projection, student, teachers, views

ROUNDS = 12
"""How many scenes are cut from each photo."""
MAP_ROUNDS = 6
"""How many of those the linear maps are fitted on."""


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default=blend.WEIGHTS_FILE)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=16_000, show_default=True, help="Training steps.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the teachers' outputs and the network here, for later runs on the same photos.",
)
def main(folder: Path, output: Path, seed: int, steps: int, cache: Path | None) -> None:
    """Fit `blend` on the JPEGs under FOLDER, with no labels. By default this replaces the installed weights."""
    photos = files.photos(folder)
    for place in filter(None, [cache, output.parent]):
        place.mkdir(parents=True, exist_ok=True)
    # Sums split between threads round differently, and the same seed should give the same file.
    torch.set_num_threads(1)
    with threads.one_blas_thread():
        files.save(fit(photos, seed, steps, cache), output)


def fit(photos: list[Image.Image], seed: int, steps: int, cache: Path | None) -> dict[str, Floats]:
    """All of `blend`'s weights: the network is trained first, and then the linear maps are fitted on its features."""

    def targets_of(number: int) -> dict[str, Array]:
        return teachers.targets(views.scenes(photos, seed, number))

    rounds = [
        _cached(cache, f"targets-{seed}-{number}", partial(targets_of, number))
        for number in trange(ROUNDS, desc="teachers", disable=None)
    ]
    targets = {name: np.concatenate([one.pop(name) for one in rounds]) for name in list(rounds[0])}
    sample_weights = views.sample_weights(targets["pixels"])
    torch.manual_seed(seed)
    learned = _cached(
        cache, f"network-{seed}-{steps}", partial(student.train, targets, sample_weights, steps)
    )

    rng, network, measured = np.random.default_rng([seed, 1]), Network(learned), []
    for number in trange(MAP_ROUNDS, desc="maps", disable=None):
        for scene in views.scenes(photos, seed, number):
            versions = scene, views.copy(scene, rng), scene.convert("L")
            squares = [blend.blend(load(version, WORKING_SIZE)) for version in versions]
            measured.append(blend.features(np.array(squares), network))
    scenes, copies, greys = np.stack(measured, axis=1)
    count = len(scenes)
    nearest = projection.teacher_neighbors(
        targets["summary"][:count].astype(np.float32), np.arange(count) % len(photos)
    )
    learned |= projection.fit(scenes, copies, nearest, sample_weights[:count])
    vectors = blend.unit((scenes - learned["mean"]) @ learned["axes"])
    return learned | projection.fit_grey(greys, vectors, sample_weights[:count])


def _cached(cache: Path | None, name: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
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
