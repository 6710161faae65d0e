"""A transformer as an ONNX graph with int8 matrix products, on onnxruntime's fused operators.

Activations are quantised with a scale for each token's row, so a text's answer never depends on its batch.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from keras_mvn.layers.frozen_encoder import LARGEST_INT8, FrozenEncoder, quantize
from keras_mvn.layers.transformer import ATTENTION_INPUTS, layer_outputs
from keras_mvn.layers.transformer_layer import TransformerLayer

CONTRIB = "com.microsoft"
OPSETS = {"": 23, CONTRIB: 1}
IR_VERSION = 11
# onnxruntime's quick int8 products take unsigned activations.
ZERO_POINT = np.uint8(128)


def encoder_graph(layer: TransformerLayer) -> onnx.ModelProto:
    """The int8 form of a `FrozenEncoder` or a `PretrainedEncoder`.

    Returns:
        A model from `ids`, as the layer takes them, to the layer's output: `vectors` if it is frozen, and otherwise
        `rows`. A frozen layer's weights appear in it unchanged, so that a file can store them once.
    """
    steps = OnnxSteps(layer)
    outputs = dict(enumerate(layer_outputs(steps, layer.spec.num_layers), start=1))
    shape: list[str | int]
    if isinstance(layer, FrozenEncoder):
        name, shape = "vectors", ["batch", layer.width]
        result = steps.node("Concat", *(steps.pool(outputs[n]) for n in layer.pooled_layers), axis=1)
    else:
        name, shape = "rows", ["batch", "steps", layer.spec.width]
        own_places = steps.node("Slice", steps.packed_places, [len(layer.spec.opening_ids)], [-1], [1])
        result = steps.node("Gather", outputs[layer.spec.num_layers], own_places)
    graph = helper.make_graph(
        [*steps.nodes, helper.make_node("Identity", [result], [name])],
        "encoder",
        [helper.make_tensor_value_info("ids", TensorProto.INT32, ["batch", "steps"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)],
        steps.constants,
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class OnnxSteps:
    """The `Steps` of a transformer, recorded as ONNX nodes. Tensors are known by their names."""

    def __init__(self, layer: TransformerLayer) -> None:
        self.spec = spec = layer.spec
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.arrays = quantize(layer.arrays())
        node = self.node

        ids = node("Cast", "ids", to=TensorProto.INT64)
        opening = node("Expand", [spec.opening_ids], node("Concat", node("Shape", ids, end=1), [1], axis=0))
        own = node("Pad", node("Concat", opening, node("Sub", ids, 1), axis=1), [0, 0, 0, 1])
        self.ends = ends = node("Add", node("ReduceSum", node("Sign", ids), [1]), len(spec.opening_ids))
        steps = node("Range", 0, node("Gather", node("Shape", own), 1), 1)
        real = node("LessOrEqual", steps, ends)
        self.places = node("Transpose", node("NonZero", real))
        self.tokens = node("GatherND", node("Where", node("Less", steps, ends), own, spec.end_id), self.places)
        starts = node("CumSum", node("Add", ends, 1), 0, exclusive=1)
        self.packed_places = node("Add", starts, node("Min", steps, ends))
        self.mask = node("Expand", node("Unsqueeze", real, [1, 2]), node("Concat", node("Shape", steps), [1], axis=0))
        self.zero_points = node("Expand", ZERO_POINT, node("Shape", self.tokens))

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node and returns the name of its output. An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def embed(self) -> str:
        node, arrays = self.node, self.arrays
        table = node("Gather", arrays["token_table"], self.tokens)
        tokens = node("DequantizeLinear", table, node("Gather", arrays["token_table_scale"], self.tokens), axis=0)
        positions = node("Gather", arrays["position_table"], node("Gather", self.places, 1, axis=1))
        return self._normalize(node("Add", tokens, positions), "embedding")

    def attend(self, rows: str, name: str) -> str:
        inputs = self._dense(rows, *(f"{name}_{part}" for part in ATTENTION_INPUTS))
        padded = [self.node("Gather", part, self.packed_places) for part in inputs]
        heads = self.spec.num_heads
        mixed = self.node("Attention", *padded, self.mask, q_num_heads=heads, kv_num_heads=heads)
        return self.node("GatherND", mixed, self.places)

    def expand(self, rows: str, name: str) -> str:
        return self.node("Gelu", *self._dense(rows, name), approximate="tanh" if self.spec.approximate_gelu else "none")

    def project(self, rows: str, residual: str, name: str) -> str:
        return self._normalize(self.node("Add", *self._dense(rows, name), residual), name)

    def pool(self, rows: str) -> str:
        """Each text's mean row, scaled to length 1."""
        # Unlike ReduceSum, a running sum adds in the same order whatever the padding, and so rounds the same.
        sums = self.node("CumSum", self.node("Gather", rows, self.packed_places), 1)
        sums = self.node("GatherND", sums, self.ends, batch_dims=1)
        return self.node("Div", sums, self.node("ReduceL2", sums, [1]))

    def _dense(self, rows: str, *names: str) -> list[str]:
        """The outputs of the named dense layers on `rows`, which are quantised once."""
        node = self.node
        largest = node("ReduceMax", node("Abs", rows), [1])
        scales = node("Max", node("Div", largest, np.float32(LARGEST_INT8)), np.finfo(np.float32).tiny)
        quantized = node("QuantizeLinear", rows, node("Squeeze", scales, [1]), self.zero_points, axis=0)

        def dense(name: str) -> str:
            kernel, kernel_scale, bias = (self.arrays[f"{name}_{part}"] for part in ("kernel", "kernel_scale", "bias"))
            # The operator takes one scale for all rows, so their own are applied after it.
            inputs = quantized, kernel, np.float32(1), kernel_scale, ZERO_POINT
            return node("Add", node("Mul", node("MatMulIntegerToFloat", *inputs, domain=CONTRIB), scales), bias)

        return list(map(dense, names))

    def _normalize(self, rows: str, name: str) -> str:
        gamma, beta = self.arrays[f"{name}_gamma"], self.arrays[f"{name}_beta"]
        return self.node("LayerNormalization", rows, gamma, beta, epsilon=self.spec.epsilon)

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name
