"""Which ops the stock server can run."""

from importlib import resources
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

# Core ops that need Python, a GPU or XLA.
UNSERVABLE_PREFIXES = ("PyFunc", "EagerPyFunc", "Cudnn", "Xla")


def unservable_ops(export: Path) -> list[str]:
    """The export's ops that are neither servable core ops nor among the server's tensorflow-text ops."""
    graph = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    used = {node.op for node in nodes} - {function.signature.name for function in functions}
    if any("_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b for part in (*nodes, *functions)):
        used.add("XlaLaunch")
    core = {name for name in dir(tf.raw_ops) if not name.startswith(UNSERVABLE_PREFIXES)}
    text = resources.files("keras_mvn.export").joinpath("server_text_ops.txt").read_text(encoding="utf-8")
    return sorted(used - core - set(text.splitlines()))
