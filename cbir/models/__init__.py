"""Pretrained networks, run by ONNX Runtime without PyTorch.

A `Model` declares one: `dinov2.py` and `siglip2.py` are the two. `folders` looks for it among the user's folders.
On its first use, `checkpoint` downloads it if need be and reads its weights, `graph` turns them into ONNX graphs,
and `cache` keeps those. `runtime` runs them.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

Weights = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
"""The `weights` argument of public functions: a folder that holds a model, or several."""

Tower = Callable[[Any], str]
"""Adds the nodes of one network to a `graph.Graph`, and gives the name of its output."""

MODELS: list["Model"] = []
LAYER_NORM_EPSILON = 1e-6


class Transformer(NamedTuple):
    """The shape of a stack of pre-norm transformer blocks, and the names of the tensors in each block."""

    layers: int
    width: int
    heads: int
    norms: tuple[str, str]
    attention: tuple[str, str, str]
    """The query, key and value layers."""
    attention_output: str
    layer_scales: tuple[str, str] = ("", "")
    """Learned factors on the attention and on the MLP, where the model has them."""
    activation: str = "gelu"
    outliers: bool = False
    """Whether a few channels and tokens are far larger than the rest, and must be evened out for int8."""

    @property
    def config(self) -> dict[str, Any]:
        """The same facts, as `config.json` states them."""
        return {
            "hidden_size": self.width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "hidden_act": self.activation,
            "layer_norm_eps": LAYER_NORM_EPSILON,
        }


@dataclass(frozen=True, eq=False)
class Model:
    """A network on the Hugging Face hub, in the files that `transformers` saves."""

    name: str
    repository: str
    revision: str
    identity: str
    """The hash of that revision's weights."""
    model_type: str
    """What its `config.json` calls it, which tells its folders from those of other models."""
    config: Mapping[str, Mapping[str, Any]]
    """Settings that `config.json` may not contradict, by section; "" is the top level."""
    image_tower: Tower
    """From `pixels`, (N, H, W, 3) bytes, to (N, D) vectors."""
    text_tower: Tower | None = None
    """From `tokens`, (N, text_length) numbers in a SentencePiece vocabulary, to (N, D) vectors."""
    text_length: int = 0
    variant: str = ""
    """Tells apart, in the cache, models that have one name and the same weights, but other graphs."""

    def __post_init__(self) -> None:
        MODELS.append(self)

    @property
    def files(self) -> tuple[str, ...]:
        """The files that a folder with this model must hold."""
        return ("config.json", "model.safetensors", *(["tokenizer.model"] if self.text_tower else []))

    @property
    def variable(self) -> str:
        """The environment variable that may name such a folder."""
        return f"CBIR_{self.name.upper()}"


def model_folders(weights: Weights) -> tuple[str, ...]:
    """The folders as absolute paths, which mean the same in every process."""
    folders = [weights] if isinstance(weights, str | os.PathLike) else weights or ()
    return tuple(os.path.abspath(os.path.expanduser(folder)) for folder in folders)
