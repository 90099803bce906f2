"""Writing a transformer as an ONNX graph, in float32 or with linear layers that multiply bytes.

The weights go to a file of their own as they are made, so a conversion holds one layer at a time, and ONNX
Runtime maps that file where it would otherwise read it.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from cbir.arrays import Array, Floats
from cbir.models import LAYER_NORM_EPSILON, Tower, Transformer
from cbir.models.checkpoint import Checkpoint

Affine = tuple[Floats, Floats]
"""A linear layer's (outputs, inputs) weight and (outputs,) bias."""

# Without VNNI, x86 adds two byte products in 16 bits and saturates: 2 × 255 × 64 is the most that fits.
LARGEST_WEIGHT = 64
_FUSED = "com.microsoft"
_ACTIVATIONS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu"}
_PAGE = 4096
_ROTATED_CHANNELS = 32


def write(tower: Tower, checkpoint: Checkpoint, file: Path, *, int8: bool) -> None:
    """Write a tower's graph to `file`, and its weights beside it with the suffix `.weights`."""
    with file.with_suffix(".weights").open("wb") as weights:
        graph = Graph(checkpoint, weights, int8=int8)
        output = helper.make_tensor_value_info(graph.node("Flatten", tower(graph)), TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, file.stem, graph.inputs, [output], graph.constants)
    operators = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
    file.write_bytes(helper.make_model(whole, ir_version=8, opset_imports=operators).SerializeToString())


class Graph:
    """Collects nodes. Methods take and give the names of the values that flow between them.

    Tokens have the shape (N, length, width).
    """

    def __init__(self, checkpoint: Checkpoint, weights: IO[bytes], *, int8: bool) -> None:
        self.checkpoint = checkpoint
        self.weights = weights
        self.int8 = int8
        self.inputs: list[ValueInfoProto] = []
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    # Inputs

    def patches(
        self, name: str, width: int, side: int, mean: Sequence[float], deviation: Sequence[float]
    ) -> str:
        """The (N, width, rows, columns) patch embeddings of the input `pixels`, standardised by channel."""
        self.inputs.append(helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", "H", "W", 3]))
        center, spread = (255 * np.array(each, np.float32)[:, None, None] for each in (mean, deviation))
        planes = self.node("Transpose", self.node("Cast", "pixels", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        weight, bias = self.affine(name, width, 3, side, side)
        return self.node(
            "Conv", self.node("Sub", planes, center), weight / spread, bias, strides=[side, side]
        )

    def lookup(self, name: str, rows: int, width: int) -> str:
        """The table's rows for the input `tokens`. The table is mapped, so only those rows are ever read."""
        self.inputs.append(helper.make_tensor_value_info("tokens", TensorProto.INT64, ["N", "length"]))
        blocks = (block.astype(np.float16) for block in self.checkpoint.blocks(name, (rows, width)))
        table = self._stored(blocks, np.dtype(np.float16), (rows, width))
        return self.node("Cast", self.node("Gather", table, "tokens"), to=TensorProto.FLOAT)

    def sequence(self, patches: str) -> str:
        """Patch embeddings as tokens, row by row."""
        return self.node("Transpose", self.node("Reshape", patches, _ints(0, 0, -1)), perm=[0, 2, 1])

    def repeated(self, token: Floats, tokens: str) -> str:
        """A (1, 1, width) token, once for each of the N sequences in `tokens`."""
        shape = self.node("Concat", self.node("Shape", tokens, end=1), _ints(1, 1), axis=0)
        return self.node("Expand", token, shape)

    # Transformer blocks

    def encoder(self, blocks: Transformer, name: str, tokens: str, only: int | None = None) -> str:
        """Every block in turn. If `only` one token is wanted, the last block computes no other."""
        for number in range(blocks.layers):
            last = number == blocks.layers - 1
            tokens = self._block(blocks, f"{name}.{number}", tokens, only if last else None)
        return tokens

    def _block(self, blocks: Transformer, name: str, tokens: str, only: int | None) -> str:
        width = blocks.width
        norms = [f"{name}.{norm}" for norm in blocks.norms]
        scales = [scale and f"{name}.{scale}" for scale in blocks.layer_scales]
        readers = [self.affine(f"{name}.{part}", width, width) for part in blocks.attention]
        normal, (query, key, value) = self.normalize(blocks, tokens, norms[0], readers)
        querying = normal
        if only is not None:
            tokens, querying = (self.node("Gather", each, _ints(only), axis=1) for each in (tokens, normal))
        inputs = self.linear(querying, *query), self.linear(normal, *key), self.linear(normal, *value)
        output = self._scaled(f"{name}.{blocks.attention_output}", width, width, scales[0])
        tokens = self.node("Add", tokens, self.linear(self.attention(blocks, *inputs), *output))
        return self.mlp(blocks, tokens, norms[1], f"{name}.mlp", scales[1])

    def attention(self, blocks: Transformer, query: str, key: str, value: str) -> str:
        """Scaled dot-product attention."""
        return self.node("MultiHeadAttention", query, key, value, domain=_FUSED, num_heads=blocks.heads)

    def mlp(self, blocks: Transformer, tokens: str, norm: str, name: str, layer_scale: str = "") -> str:
        """`tokens` plus a two-layer perceptron of their layer norm."""
        width = blocks.width
        widen = self.affine(f"{name}.fc1", 4 * width, width)
        normal, (widen,) = self.normalize(blocks, tokens, norm, [widen])
        hidden = self.node(_ACTIVATIONS[blocks.activation], self.linear(normal, *widen), domain=_FUSED)
        narrow = self._scaled(f"{name}.fc2", width, 4 * width, layer_scale)
        linear = self.linear_by_token if blocks.outliers else self.linear
        return self.node("Add", tokens, linear(hidden, *narrow))

    # Layers

    def layer_norm(self, tokens: str, name: str, width: int) -> str:
        """A layer norm."""
        return self.node("LayerNormalization", tokens, *self.affine(name, width), epsilon=LAYER_NORM_EPSILON)

    def normalize(
        self, blocks: Transformer, tokens: str, name: str, readers: Sequence[Affine]
    ) -> tuple[str, list[Affine]]:
        """A layer norm, and new weights for the linear layers that read it.

        The norm's shift and the square root of its gain move into the readers. The product is the same, but
        uneven channels then cost the two factors equally when each is rounded to bytes.

        Where there are outliers, a Hadamard rotation of both factors also spreads each large channel over its
        neighbours, as in QuaRot (Ashkboos et al. 2024).
        """
        gain, shift = self.affine(name, blocks.width)
        moved = np.sqrt(np.maximum(np.abs(gain), 1e-4))
        normal = self.node("LayerNormalization", tokens, gain / moved, epsilon=LAYER_NORM_EPSILON)
        # Summed in float64 and without BLAS, so that every machine makes the same graph.
        readers = [
            (weight * moved, bias + (weight * shift).sum(axis=1, dtype=np.float64).astype(np.float32))
            for weight, bias in readers
        ]
        if not (self.int8 and blocks.outliers):
            return normal, readers
        groups = self.node("Reshape", normal, _ints(0, -1, _ROTATED_CHANNELS))
        groups = self.node("MatMul", groups, _rotated(np.eye(_ROTATED_CHANNELS, dtype=np.float32)))
        normal = self.node("Reshape", groups, _ints(0, -1, blocks.width))
        return normal, [(_rotated(weight), bias) for weight, bias in readers]

    def linear(self, tokens: str, weight: Floats, bias: Floats | str) -> str:
        """A linear layer. In int8, each output's weights have their own scale, and all the tokens share one."""
        if not self.int8:
            return self.node("Add", self.node("MatMul", tokens, weight.T), bias)
        step = np.maximum(np.abs(weight).max(axis=1), 1e-20) / LARGEST_WEIGHT
        levels = np.rint(weight.T / step).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", tokens, levels, step, "", bias, domain=_FUSED)

    def linear_by_token(self, hidden: str, weight: Floats, bias: Floats) -> str:
        """A linear layer after a GELU. In int8, each token is first divided by its own largest number.

        Otherwise the few huge tokens would set the scale, and all the rest would round to zero.
        """
        if not self.int8:
            return self.linear(hidden, weight, bias)
        largest = self.node("Max", self.node("ReduceMax", hidden, _ints(-1)), np.array(1, np.float32))
        product = self.linear(self.node("Div", hidden, largest), weight, "")
        return self.node("Add", self.node("Mul", product, largest), bias)

    # Weights and nodes

    def tensor(self, name: str, *shape: int) -> Floats:
        """A tensor of the checkpoint, which must have this shape."""
        return np.concatenate(list(self.checkpoint.blocks(name, shape)))

    def affine(self, name: str, outputs: int, *inputs: int) -> Affine:
        """A layer's weight and bias."""
        return self.tensor(f"{name}.weight", outputs, *inputs), self.tensor(f"{name}.bias", outputs)

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node. An array becomes a constant, and "" leaves an optional input out."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _scaled(self, name: str, outputs: int, inputs: int, layer_scale: str) -> Affine:
        """A linear layer, with the layer scale that follows it multiplied in."""
        weight, bias = self.affine(name, outputs, inputs)
        if not layer_scale:
            return weight, bias
        scale = self.tensor(layer_scale, outputs)
        return weight * scale[:, None], bias * scale

    def _constant(self, array: Array) -> str:
        if array.nbytes > 4 * _PAGE:
            return self._stored([array], array.dtype, array.shape)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def _stored(self, blocks: Iterable[Array], dtype: np.dtype, shape: tuple[int, ...]) -> str:
        """Add a constant whose numbers lie in the file of weights, from the start of a page."""
        offset = self.weights.seek(-self.weights.tell() % _PAGE, os.SEEK_CUR)
        length = sum(self.weights.write(block.tobytes()) for block in blocks)
        constant = TensorProto(
            name=f"constant{len(self.constants)}",
            data_type=helper.np_dtype_to_tensor_dtype(dtype),
            dims=shape,
            data_location=TensorProto.EXTERNAL,
        )
        place = {"location": os.path.basename(self.weights.name), "offset": offset, "length": length}
        for key, value in place.items():
            constant.external_data.add(key=key, value=str(value))
        self.constants.append(constant)
        return constant.name


def _rotated(rows: Floats) -> Floats:
    """The orthonormal Walsh-Hadamard transform of each group of neighbouring columns."""
    groups = rows.reshape(-1, _ROTATED_CHANNELS).T
    for _ in range(_ROTATED_CHANNELS.bit_length() - 1):
        groups = np.concatenate([groups[::2] + groups[1::2], groups[::2] - groups[1::2]])
    return groups.T.reshape(rows.shape) / np.float32(_ROTATED_CHANNELS**0.5)


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)
