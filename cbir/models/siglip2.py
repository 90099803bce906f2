"""SigLIP 2, ViT-B/16 at 224 px: Tschannen et al., "SigLIP 2: Multilingual Vision-Language Encoders" (2025).

Two transformers of the same shape put pictures and texts into one space.
"""

from typing import TYPE_CHECKING

import numpy as np

from cbir.models import Model, Transformer

if TYPE_CHECKING:
    from cbir.models.graph import Graph

SIDE = 224
PATCH = 16
WIDTH = 768
TEXT_LENGTH = 64
VOCABULARY = 256_000

BLOCKS = Transformer(
    layers=12,
    width=WIDTH,
    heads=12,
    norms=("layer_norm1", "layer_norm2"),
    attention=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_output="self_attn.out_proj",
    activation="gelu_pytorch_tanh",
    outliers=True,
)


def _image_tower(graph: "Graph") -> str:
    """The patches' tokens, pooled by the attention of one learned query."""
    patches = graph.patches("vision_model.embeddings.patch_embedding", WIDTH, PATCH, (0.5,) * 3, (0.5,) * 3)
    positions = graph.tensor("vision_model.embeddings.position_embedding.weight", (SIDE // PATCH) ** 2, WIDTH)
    tokens = graph.node("Add", graph.sequence(patches), positions)
    tokens = graph.encoder(BLOCKS, "vision_model.encoder.layers", tokens)

    weights = np.split(graph.tensor("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH), 3)
    biases = np.split(graph.tensor("vision_model.head.attention.in_proj_bias", 3 * WIDTH), 3)
    query, *readers = zip(weights, biases, strict=True)
    normal, (key, value) = graph.normalize(BLOCKS, tokens, "vision_model.post_layernorm", readers)
    probe = graph.linear(graph.repeated(graph.tensor("vision_model.head.probe", 1, 1, WIDTH), tokens), *query)
    mixed = graph.attention(BLOCKS, probe, graph.linear(normal, *key), graph.linear(normal, *value))
    pooled = graph.linear(mixed, *graph.affine("vision_model.head.attention.out_proj", WIDTH, WIDTH))
    return graph.mlp(BLOCKS, pooled, "vision_model.head.layernorm", "vision_model.head.mlp")


def _text_tower(graph: "Graph") -> str:
    """The last token, which is usually padding. The model was trained with no mask, so it has none here."""
    words = graph.lookup("text_model.embeddings.token_embedding.weight", VOCABULARY, WIDTH)
    positions = graph.tensor("text_model.embeddings.position_embedding.weight", TEXT_LENGTH, WIDTH)
    token = graph.encoder(BLOCKS, "text_model.encoder.layers", graph.node("Add", words, positions), only=-1)
    head = graph.affine("text_model.head", WIDTH, WIDTH)
    normal, (head,) = graph.normalize(BLOCKS, token, "text_model.final_layer_norm", [head])
    return graph.linear(normal, *head)


SIGLIP2 = Model(
    name="siglip2",
    repository="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    identity="f16cebd9d649b748",
    model_type="siglip",
    config={"vision_config": BLOCKS.config, "text_config": BLOCKS.config},
    image_tower=_image_tower,
    text_tower=_text_tower,
    text_length=TEXT_LENGTH,
)
