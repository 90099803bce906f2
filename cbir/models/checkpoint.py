"""Downloading a model's files, and reading its tensors from them."""

import hashlib
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from cbir.arrays import Floats
from cbir.errors import CbirError
from cbir.models import Model
from cbir.models.folders import read_config, unusable

_BLOCK_ROWS = 4096


def download(model: Model) -> Path:
    """The folder with the model's pinned revision in the hub's own cache, downloaded if it is not there."""
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_OFFLINE

    repository, revision = model.repository, model.revision
    verbosity = hub.logging.get_verbosity()
    hub.logging.set_verbosity(logging.ERROR)  # It would advise signing in, which no public model needs.
    try:
        cached = [hub.try_to_load_from_cache(repository, name, revision=revision) for name in model.files]
        if not all(isinstance(path, str) for path in cached):
            # With no network this fails at once, where a download would go on retrying.
            hub.get_hf_file_metadata(
                hub.hf_hub_url(repository, model.files[0], revision=revision), timeout=10
            )
        paths = [hub.hf_hub_download(repository, name, revision=revision) for name in model.files]
    except Exception as error:  # The errors of the hub's HTTP client differ between its versions.
        reason = "HF_HUB_OFFLINE is set" if HF_HUB_OFFLINE else str(error).partition("\n")[0]
        raise CbirError(
            f"cannot download {repository} ({reason}); run this once online, or give --weights "
            f"(or {model.variable}) a folder with its {', '.join(model.files)}"
        ) from None
    finally:
        hub.logging.set_verbosity(verbosity)
    return Path(paths[0]).parent


class Checkpoint:
    """A model's files in one folder. The weights may be fine-tuned, but must have the model's architecture."""

    def __init__(self, model: Model, folder: Path, *, published: bool) -> None:
        """If `published`, the folder is a download, and must hold exactly the pinned weights."""
        self.model, self.folder, self._published = model, folder, published
        self._used: dict[str, tuple[int, ...]] = {}
        config = read_config(model, folder)
        for section, settings in model.config.items():
            stated = config.get(section) if section else config
            for key, wanted in settings.items():
                # `transformers` leaves out settings that have their default. Shapes are checked on reading.
                if isinstance(stated, dict) and stated.get(key, wanted) != wanted:
                    raise self._unusable(f"its {key} is {stated[key]!r}, not {wanted!r}")

    def blocks(self, name: str, shape: tuple[int, ...]) -> Iterator[Floats]:
        """A tensor as float32, a few thousand rows at a time. It must have this shape, and be finite."""
        self._used[name] = shape
        for start in range(0, shape[0], _BLOCK_ROWS):
            try:
                # Opened for each block, so that the pages of earlier ones leave this process's memory.
                with safe_open(self.folder / "model.safetensors", "numpy") as file:
                    tensor = file.get_slice(name)
                    if (found := tuple(tensor.get_shape())) != shape:
                        raise self._unusable(f"{name} has the shape {found}, not {shape}")
                    block = tensor[start : min(start + _BLOCK_ROWS, shape[0])].astype(np.float32, copy=False)
            except (OSError, SafetensorError, TypeError) as error:
                raise self._unusable(f"model.safetensors is unreadable ({error})") from None
            if not np.isfinite(block).all():
                raise self._unusable(f"{name} holds numbers that are not finite")
            yield block

    def tokenizer(self) -> bytes:
        """The SentencePiece model."""
        from sentencepiece import SentencePieceProcessor

        try:
            content = (self.folder / "tokenizer.model").read_bytes()
            SentencePieceProcessor().LoadFromSerializedProto(content)
        except (OSError, RuntimeError):
            raise self._unusable("tokenizer.model is unreadable") from None
        return content

    def logits(self) -> tuple[float, float]:
        """The learned scale and bias that turn the cosine of a text and a picture into a logit."""
        log_scale, bias = (next(self.blocks(name, (1,))).item() for name in ("logit_scale", "logit_bias"))
        return math.exp(log_scale), bias

    def identity(self) -> str:
        """A hash of the tensors read so far and of any tokeniser. Saving the same model again keeps it."""
        digest = hashlib.sha256(self.tokenizer() if self.model.text_tower else b"")
        for name, shape in sorted(self._used.items()):
            for block in self.blocks(name, shape):
                digest.update(block.data)
        identity = digest.hexdigest()[:16]
        if self._published and identity != self.model.identity:
            raise self._unusable(f"the weights' hash is {identity}, not {self.model.identity}")
        return identity

    def _unusable(self, fault: str) -> CbirError:
        if self._published:
            advice = f"delete {self.folder.parents[1]} and try again"
            return CbirError(f"the download of {self.model.repository} is damaged ({fault}); {advice}")
        return unusable(self.model, self.folder, fault)
