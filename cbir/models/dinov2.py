"""DINOv2-small, a ViT-S/14: Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision" (2024)."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cbir.models import Model, Transformer

if TYPE_CHECKING:
    from cbir.models.graph import Graph

PATCH = 14
WIDTH = 384
GRID = 37
"""Patches along each side of the learned table of positions."""

BLOCKS = Transformer(
    layers=12,
    width=WIDTH,
    heads=6,
    norms=("norm1", "norm2"),
    attention=("attention.attention.query", "attention.attention.key", "attention.attention.value"),
    attention_output="attention.output.dense",
    layer_scales=("layer_scale1.lambda1", "layer_scale2.lambda1"),
)


def _class_token(graph: "Graph") -> str:
    return _encoded(graph, only=0)


def _all_tokens(graph: "Graph") -> str:
    return _encoded(graph, only=None)


def _encoded(graph: "Graph", only: int | None) -> str:
    """The class token and then each patch's, or `only` one of them, for pictures of any whole number of patches."""
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    patches = graph.patches("embeddings.patch_embeddings.projection", WIDTH, PATCH, mean, deviation)

    # The positions are resized by two matrices: resizing their table would take a third of a picture's time.
    def bicubic(axis: int) -> str:
        length = graph.node("Shape", patches, start=2 + axis, end=3 + axis)
        return graph.node("Resize", np.eye(GRID, dtype=np.float32), "", "", length, mode="cubic", axes=[axis])

    positions = graph.tensor("embeddings.position_embeddings", 1, 1 + GRID * GRID, WIDTH)[0]
    table = positions[1:].T.reshape(WIDTH, GRID, GRID)
    resized = graph.node("MatMul", bicubic(0), graph.node("MatMul", table, bicubic(1)))
    tokens = graph.sequence(graph.node("Add", patches, resized))

    first = graph.repeated(graph.tensor("embeddings.cls_token", 1, 1, WIDTH) + positions[0], tokens)
    tokens = graph.encoder(BLOCKS, "encoder.layer", graph.node("Concat", first, tokens, axis=1), only)
    return graph.layer_norm(tokens, "layernorm", WIDTH)


DINOV2 = Model(
    name="dinov2",
    repository="facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    identity="f1e54e2cae22243d",
    model_type="dinov2",
    config={"": BLOCKS.config},
    image_tower=_class_token,
)
DINOV2_TOKENS = replace(DINOV2, image_tower=_all_tokens, variant="tokens")
"""The same network, whose vector is all its tokens, end to end."""
