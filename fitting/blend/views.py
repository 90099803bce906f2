"""Data augmentation: scenes cut from the training photos, and edited copies whose vectors should stay close."""

import io

import numpy as np
from PIL import Image, ImageOps

from cbir.arrays import Array, Floats

_SMOOTH = Image.Resampling.BILINEAR


def scenes(photos: list[Image.Image], seed: int, number: int) -> list[Image.Image]:
    """One scene from each photo: in the first round, the whole of it."""
    rng = np.random.default_rng([seed, 0, number])
    return [scene(photos, index, rng) for index in range(len(photos))] if number else photos


def scene(photos: list[Image.Image], index: int, rng: np.random.Generator) -> Image.Image:
    """A part of one photo, at times with a part of another laid in, as real scenes hold several things."""
    view = crop(photos[index], rng, smallest=0.08, turn=30 if rng.random() < 0.15 else 0)
    if rng.random() < 0.2:
        other = crop(photos[rng.integers(len(photos))], rng, smallest=0.3)
        width, height = (max(1, round(side * rng.uniform(0.35, 0.7))) for side in view.size)
        corner = int(rng.integers(view.width - width + 1)), int(rng.integers(view.height - height + 1))
        view.paste(other.resize((width, height), _SMOOTH), corner)
    return relight(view, rng) if rng.random() < 0.5 else view


def copy(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The photo as an editor or a second shot would leave it: reframed, turned, relit, shrunk or recompressed."""
    view = crop(photo, rng, smallest=0.5, turn=30 if rng.random() < 0.35 else 0)
    if rng.random() < 0.15:
        view = view.rotate(int(rng.choice([90, 270])), expand=True)
    if rng.random() < 0.6:
        view = relight(view, rng)
    if rng.random() < 0.2:
        view = ImageOps.scale(view, rng.uniform(0.55, 0.9), _SMOOTH)
    if rng.random() < 0.3:
        file = io.BytesIO()
        view.save(file, "JPEG", quality=int(rng.integers(10, 70)))
        view = Image.open(file)
    return view


def crop(photo: Image.Image, rng: np.random.Generator, smallest: float, turn: float = 0) -> Image.Image:
    """A box that covers at least about `smallest` of the area, turned by up to `turn` degrees."""
    area, aspect = smallest ** rng.random(), np.exp(rng.uniform(-0.3, 0.3))
    size = np.array(photo.size)
    box = np.maximum(1, size * np.minimum(1, np.sqrt([area * aspect, area / aspect])))
    angle = np.radians(rng.uniform(-turn, turn))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # The turned box shrinks until it fits, so that no view has blank corners.
    box *= min(1, *size / (np.abs(rotation) @ box))
    reach = np.abs(rotation) @ box / 2
    centre = reach + rng.random(2) * (size - 2 * reach)
    matrix = np.column_stack([rotation, centre - rotation @ box / 2])
    width, height = (max(1, int(side)) for side in box)
    if turn:
        return photo.transform((width, height), Image.Transform.AFFINE, tuple(matrix.flat), _SMOOTH)
    left, top = (int(side) for side in matrix[:, 2])
    return photo.crop((left, top, left + width, top + height))


def relight(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Change the exposure, gamma, black level and white balance."""
    gain = np.exp(rng.normal(-0.05, 0.2) + rng.normal(0, 0.05, (3, 1)))
    gamma, black = np.exp(rng.normal(0, 0.18)), rng.normal(0, 0.04)
    curves = gain * (black + (1 - black) * np.linspace(0, 1, 256) ** gamma)
    return photo.point(np.rint(255 * curves.clip(0, 1)).astype(int).ravel().tolist())


def sample_weights(pixels: Array) -> Floats:
    """How much each of (N, H, W, 3) scenes counts: less for cut-outs and clip art, which are unlike photos."""
    sample = pixels[:, ::4, ::4]
    blank = (sample.min(axis=3) > 240) | (sample.max(axis=3) < 8)
    return np.where(blank.mean(axis=(1, 2)) < 0.1, 1, 0.25).astype(np.float32)
