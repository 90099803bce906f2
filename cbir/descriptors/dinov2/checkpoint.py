"""Fetching, reading and checking the model's files, as `transformers` saves them."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from cbir.arrays import Floats
from cbir.descriptors.dinov2 import PATCH, WIDTH
from cbir.descriptors.dinov2.cache import FILES, PUBLISHED, unusable
from cbir.errors import CbirError

Tensors = dict[str, Floats]

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
LAYERS = 12
HEADS = 6
GRID = 37
"""Patches along each side of the learned table of positions."""
EPSILON = 1e-6

_CONFIG = {
    "model_type": "dinov2",
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "hidden_act": "gelu",
    "layer_norm_eps": EPSILON,
}


def published() -> Tensors:
    """The hub's weights, from the hub's own cache if they are there."""
    folder = _download()
    try:
        if identity(tensors := read(folder)) == PUBLISHED:
            return tensors
    except CbirError:
        pass
    raise CbirError(f"the download of {REPOSITORY} is damaged; delete {folder.parents[1]} and try again")


def read(folder: Path) -> Tensors:
    """The float32 tensors that the network uses. They may be fine-tuned, but must be of this architecture."""
    config_file, tensor_file = (folder / name for name in FILES)
    try:
        config = dict(json.loads(config_file.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise unusable(folder, f"{config_file.name} is unreadable ({error})") from None
    for key, wanted in _CONFIG.items():
        if config.get(key) != wanted:
            raise unusable(folder, f"its {key} is {config.get(key)!r}, not {wanted!r}")
    shapes = _shapes()
    try:
        with safe_open(tensor_file, "numpy") as file:
            tensors = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in shapes}
    except (OSError, SafetensorError, TypeError) as error:
        raise unusable(folder, f"{tensor_file.name} is unreadable ({error})") from None
    for name, tensor in tensors.items():
        if tensor.shape != shapes[name]:
            raise unusable(folder, f"{name} has the shape {tensor.shape}, not {shapes[name]}")
        if not np.isfinite(tensor).all():
            raise unusable(folder, f"{name} holds numbers that are not finite")
    return tensors


def identity(tensors: Tensors) -> str:
    """A hash of the numbers themselves, which saving the same model again does not change."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()[:16]


def _download() -> Path:
    import huggingface_hub as hub

    hub.logging.set_verbosity(logging.ERROR)
    try:
        cached = [hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION) for name in FILES]
        if not all(isinstance(path, str) for path in cached):
            # With no network this fails at once, where a download would go on retrying.
            hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, FILES[0], revision=REVISION), timeout=10)
        paths = [hub.hf_hub_download(REPOSITORY, name, revision=REVISION) for name in FILES]
    except Exception as error:  # The errors of the hub's HTTP client differ between its versions.
        reason = "HF_HUB_OFFLINE is set" if hub.constants.HF_HUB_OFFLINE else str(error).partition("\n")[0]
        raise CbirError(
            f"cannot download {REPOSITORY} ({reason}); run this once online, or give --weights "
            f"(or CBIR_DINOV2) a folder with its {' and '.join(FILES)}"
        ) from None
    return Path(paths[0]).parent


def _shapes() -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID * GRID, WIDTH),
    }

    def affine(name: str, outputs: int, *inputs: int) -> None:
        shapes.update({f"{name}.weight": (outputs, *inputs), f"{name}.bias": (outputs,)})

    affine("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
    affine("layernorm", WIDTH)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for half in (1, 2):
            affine(f"{layer}.norm{half}", WIDTH)
            shapes[f"{layer}.layer_scale{half}.lambda1"] = (WIDTH,)
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            affine(f"{layer}.attention.{part}", WIDTH, WIDTH)
        affine(f"{layer}.mlp.fc1", 4 * WIDTH, WIDTH)
        affine(f"{layer}.mlp.fc2", WIDTH, 4 * WIDTH)
    return shapes
