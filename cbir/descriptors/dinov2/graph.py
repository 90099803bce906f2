"""The vision transformer as an ONNX graph: (N, H, W, 3) bytes in, (N, 384) class tokens out."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from cbir.arrays import Array, Floats
from cbir.descriptors.dinov2 import PATCH, WIDTH
from cbir.descriptors.dinov2.cache import Precision
from cbir.descriptors.dinov2.checkpoint import EPSILON, GRID, HEADS, LAYERS, Tensors

MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
# Without VNNI, x86 adds two byte products in 16 bits and saturates: 2 × 255 × 64 is the most that fits.
LARGEST_WEIGHT = 64
_FUSED = "com.microsoft"


def build(tensors: Tensors, precision: Precision) -> bytes:
    """The serialised graph. With "int8", the linear layers of the blocks multiply bytes."""
    network = _Network(tensors, precision)
    tokens = network.embed("pixels")
    for number in range(LAYERS):
        tokens = network.attend(tokens, f"encoder.layer.{number}", last=number == LAYERS - 1)
        tokens = network.feed_forward(tokens, f"encoder.layer.{number}")
    tokens = network.node("LayerNormalization", tokens, *network.affine("layernorm"), epsilon=EPSILON)
    vectors = network.node("Flatten", tokens)
    graph = helper.make_graph(
        network.nodes,
        "dinov2",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["N", "H", "W", 3])],
        [helper.make_tensor_value_info(vectors, TensorProto.FLOAT, ["N", WIDTH])],
        network.constants,
    )
    operators = [helper.make_opsetid("", 18), helper.make_opsetid(_FUSED, 1)]
    serialised: bytes = helper.make_model(graph, ir_version=8, opset_imports=operators).SerializeToString()
    return serialised


class _Network:
    """Collects nodes. Methods take and give the names of the values that flow between them."""

    def __init__(self, tensors: Tensors, precision: Precision) -> None:
        self.tensors = tensors
        self.precision = precision
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def embed(self, pixels: str) -> str:
        """The class token and a token for each patch, with their positions added."""
        planes = self.node("Transpose", self.node("Cast", pixels, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
        planes = self.node("Sub", planes, MEAN[:, None, None])
        weight, bias = self.affine("embeddings.patch_embeddings.projection")
        patches = self.node("Conv", planes, weight / DEVIATION[:, None, None], bias, strides=[PATCH, PATCH])

        positions = self.tensors["embeddings.position_embeddings"][0]
        table = positions[1:].T.reshape(WIDTH, GRID, GRID)
        down, across = (self.resampler(patches, axis) for axis in (0, 1))
        patches = self.node("Add", patches, self.node("MatMul", down, self.node("MatMul", table, across)))

        tokens = self.node("Transpose", self.node("Reshape", patches, _ints(0, 0, -1)), perm=[0, 2, 1])
        shape = self.node("Concat", self.node("Shape", tokens, end=1), _ints(1, WIDTH), axis=0)
        first = self.node("Expand", self.tensors["embeddings.cls_token"] + positions[0], shape)
        return self.node("Concat", first, tokens, axis=1)

    def resampler(self, patches: str, axis: int) -> str:
        """Bicubic resizing as a matrix: resizing the table itself would take a third of a picture's time."""
        length = self.node("Shape", patches, start=2 + axis, end=3 + axis)
        return self.node("Resize", np.eye(GRID, dtype=np.float32), "", "", length, mode="cubic", axes=[axis])

    def attend(self, tokens: str, layer: str, *, last: bool) -> str:
        """A block's first half. The last block keeps only the class token, as nothing reads the others."""
        names = [f"{layer}.attention.attention.{part}" for part in ("query", "key", "value")]
        normal, (query, key, value) = self.normalize(tokens, f"{layer}.norm1", names)
        asking = normal
        if last:
            tokens, asking = (self.node("Gather", each, _ints(0), axis=1) for each in (tokens, normal))
        inputs = self.linear(asking, *query), self.linear(normal, *key), self.linear(normal, *value)
        mixed = self.node("MultiHeadAttention", *inputs, domain=_FUSED, num_heads=HEADS)
        return self.residual(tokens, mixed, f"{layer}.attention.output.dense", f"{layer}.layer_scale1")

    def feed_forward(self, tokens: str, layer: str) -> str:
        """A block's second half."""
        normal, (widen,) = self.normalize(tokens, f"{layer}.norm2", [f"{layer}.mlp.fc1"])
        hidden = self.node("Gelu", self.linear(normal, *widen), domain=_FUSED)
        return self.residual(tokens, hidden, f"{layer}.mlp.fc2", f"{layer}.layer_scale2")

    def normalize(
        self, tokens: str, name: str, readers: list[str]
    ) -> tuple[str, list[tuple[Floats, Floats]]]:
        """A layer norm, and the weights and biases of the linear layers that read it.

        The norm's shift and the square root of its gain move into the readers. The product is the same, but
        uneven channels then cost the two factors equally when each is rounded to bytes.
        """
        gain, shift = self.affine(name)
        moved = np.sqrt(np.maximum(np.abs(gain), 1e-4))
        normal = self.node("LayerNormalization", tokens, gain / moved, epsilon=EPSILON)
        # Summed in float64 and without BLAS, so that every machine makes the same graph.
        return normal, [
            (weight * moved, bias + (weight * shift).sum(axis=1, dtype=np.float64).astype(np.float32))
            for weight, bias in map(self.affine, readers)
        ]

    def residual(self, tokens: str, branch: str, name: str, layer_scale: str) -> str:
        """`tokens` plus a scaled linear layer of `branch`."""
        weight, bias = self.affine(name)
        scale = self.tensors[f"{layer_scale}.lambda1"]
        return self.node("Add", tokens, self.linear(branch, weight * scale[:, None], bias * scale))

    def linear(self, tokens: str, weight: Floats, bias: Floats) -> str:
        """A linear layer with (outputs, inputs) weights; for int8, each output has a scale of its own."""
        if self.precision == "float32":
            return self.node("Add", self.node("MatMul", tokens, weight.T), bias)
        step = np.maximum(np.abs(weight).max(axis=1), 1e-20) / LARGEST_WEIGHT
        levels = np.rint(weight.T / step).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", tokens, levels, step, "", bias, domain=_FUSED)

    def affine(self, name: str) -> tuple[Floats, Floats]:
        """A layer's weight and bias."""
        return self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node. An array becomes a constant, and "" leaves an optional input out."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, array: Array) -> str:
        """Add a constant."""
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)
