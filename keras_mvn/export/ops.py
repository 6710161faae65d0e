"""Which ops the stock server can run."""

from importlib import resources
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

# Core ops that need Python, a GPU or XLA.
UNSERVABLE_PREFIXES = ("PyFunc", "EagerPyFunc", "Cudnn", "Xla")


def unservable_ops(export: Path) -> list[str]:
    """The export's ops that the server lacks, or that need Python, a GPU, XLA or ICU's data files."""
    graph = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    used = {node.op for node in nodes} - {function.signature.name for function in functions}
    if any("_XlaMustCompile" in part.attr and part.attr["_XlaMustCompile"].b for part in (*nodes, *functions)):
        used.add("XlaLaunch")
    core = {name for name in dir(tf.raw_ops) if not name.startswith(UNSERVABLE_PREFIXES)}
    text = resources.files("keras_mvn.export").joinpath("server_text_ops.txt").read_text(encoding="utf-8")
    return sorted((used - core - set(text.splitlines())) | {node.op for node in nodes if _needs_icu_data(node)})


def _needs_icu_data(node: NodeDef) -> bool:
    """The server is built without ICU's data files, which leaves it NFC, NFD and UTF-8."""
    if node.op.startswith("NormalizeUTF8"):
        return (node.attr["normalization_form"].s or b"NFKC").upper() not in (b"NFC", b"NFD")
    if node.op.startswith(("UnicodeDecode", "UnicodeTranscode")):
        return node.attr["input_encoding"].s.upper() not in (b"UTF-8", b"UTF8")
    return node.op in ("CaseFoldUTF8", "SentenceFragments")
