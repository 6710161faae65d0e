"""Converting a TensorFlow function over tensors to an ONNX graph, with tf2onnx."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper
from tf2onnx import optimizer, tfonnx, utils
from tf2onnx.onnx_opset import tensor

from keras_mvn.layers.common import Tensor

OPSET, ML_DOMAIN, ML_OPSET = 18, "ai.onnx.ml", 4

logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # It logs what it then raises, and warns of what it handles.
_converting = threading.Lock()  # tf2onnx keeps global state.


def to_onnx(function: Callable[..., dict[str, Tensor]], **inputs: tf.TensorSpec) -> onnx.ModelProto | None:
    """Converts a function of `inputs` that returns named tensors. Returns None if it returns none.

    tf2onnx copies constants at every step, which takes seconds for a large table. So it sees the function's variables
    as inputs, and their values are added to its result.
    """
    specs = {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in inputs.items()}
    traced = tf.function(lambda named: function(**named), autograph=False).get_concrete_function(specs)
    if not traced.structured_outputs:
        return None
    graph_def, arrays, tables = _without_resources(traced)
    outputs = dict(zip((output.name for output in traced.outputs), sorted(traced.structured_outputs), strict=True))
    own = {"LookupTableFindV2": _lookup_handler(tables), "FloorMod": _floor_mod, "Pad": _pad, "PadV2": _pad}
    own |= {"Gather": _gather, "GatherV2": _gather}
    handlers: dict[str, Any] = {op: (handler, []) for op, handler in own.items()}
    names = {**{f"{name}:0": name for name in inputs}, **outputs}
    with tf.Graph().as_default() as graph, _converting:
        tf.graph_util.import_graph_def(graph_def, name="")
        converted = tfonnx.process_tf_graph(
            graph,
            opset=OPSET,
            extra_opset=[helper.make_opsetid(ML_DOMAIN, ML_OPSET)],
            input_names=[f"{name}:0" for name in (*inputs, *arrays, *tables)],
            output_names=list(outputs),
            tensors_to_rename=names,
            custom_op_handlers=handlers,
        )
        model = optimizer.optimize_graph(converted, catch_errors=False).make_model("")
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(values, f"{name}:0") for name, values in arrays.items() if f"{name}:0" in used
    )
    model.graph.ClearField("input")
    model.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(spec.dtype.name)), spec.shape)
        for name, spec in inputs.items()
    )
    return model


def _without_resources(traced: Any) -> tuple[Any, dict[str, np.ndarray], dict[str, Tensor]]:
    """The graph with each variable as a plain input, those inputs' values, and the handles of its hash tables."""
    variables = {id(variable.handle): variable for variable in traced.variables}
    arrays, tables = {}, {}
    for outside, inside in traced.graph.captures:
        if outside.dtype == tf.resource and id(outside) not in variables:
            tables[inside.op.name] = outside
        elif inside.op.type == "Placeholder":  # Small tensors are constants already.
            arrays[inside.op.name] = variables.get(id(outside), outside).numpy()
    graph_def = traced.graph.as_graph_def()
    for node in graph_def.node:
        data_inputs = [name for name in node.input if not name.startswith("^")]  # Nothing here has side effects.
        node.input[:] = data_inputs
        if node.name in arrays:
            node.attr.clear()
            node.attr["dtype"].type = tf.as_dtype(arrays[node.name].dtype).as_datatype_enum
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(arrays[node.name].shape).as_proto())
        elif node.op in ("ReadVariableOp", "ResourceGather"):
            node.op, type_name = ("Identity", "T") if node.op == "ReadVariableOp" else ("Gather", "Tparams")
            node.attr[type_name].type = node.attr["dtype"].type
            for name in {"dtype", "batch_dims"} & set(node.attr):
                del node.attr[name]
    return graph_def, arrays, tables


def _floor_mod(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx's own form gives a negative integer a negative remainder."""
    node.type = "Mod"


def _pad(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx's own form pads integers and booleans as floats, and fails on a boolean padding value."""
    pads = _flattened(graph, graph.make_node("Transpose", [node.input[1]]).output[0])
    graph.replace_input(
        node, node.input[1], graph.make_node("Cast", [pads], {"to": onnx.TensorProto.INT64}).output[0], 1
    )
    node.type = "Pad"


def _gather(graph: Any, node: Any, *_: Any) -> None:
    """onnxruntime's `GatherElements` looks up single values several times faster than its `Gather`."""
    table, indices = node.input[:2]
    if graph.get_rank(table) != 1 or graph.get_rank(indices) == 0:
        (tensor.GatherV2.version_12 if node.type == "GatherV2" else tensor.Gather.version_11)(graph, node)
        return
    values = graph.make_node("GatherElements", [table, _flattened(graph, indices)]).output[0]
    graph.replace_inputs(node, [values, graph.make_node("Shape", [indices]).output[0]])
    node.type = "Reshape"


def _flattened(graph: Any, name: str) -> str:
    shape = graph.make_const(utils.make_name("flat"), np.array([-1])).output[0]
    return graph.make_node("Reshape", [name, shape]).output[0]


def _lookup_handler(tables: dict[str, Tensor]) -> Callable[..., None]:
    """tf2onnx converts only tables of strings. ONNX's `LabelEncoder` is a hash table for integers too."""
    export = tf.raw_ops.LookupTableExportV2
    entries = {
        f"{name}:0": [part.numpy() for part in export(table_handle=handle, Tkeys=tf.int64, Tvalues=tf.int64)]
        for name, handle in tables.items()
    }

    def convert(graph: Any, node: Any, *_: Any) -> None:
        table, keys_input, _ = node.input
        keys, values = entries[table]
        order = np.argsort(keys)
        contents = {"keys": keys[order], "values": values[order], "default": node.inputs[2].get_tensor_value(False)}
        attributes = {f"{name}_tensor": numpy_helper.from_array(np.ravel(part)) for name, part in contents.items()}
        outputs, shapes, dtypes = node.output, node.output_shapes, node.output_dtypes
        graph.remove_node(node.name)
        graph.make_node(
            "LabelEncoder", [keys_input], attributes, outputs=outputs, shapes=shapes, dtypes=dtypes, domain=ML_DOMAIN
        )

    return convert
