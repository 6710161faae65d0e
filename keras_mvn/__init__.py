"""Turn a file of labelled texts into a fast, accurate classifier. Names load on first use, as TensorFlow is slow to."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_mvn import export, layers, models, text
    from keras_mvn.classifier import TextClassifier
    from keras_mvn.data import ReadOptions, read_examples
    from keras_mvn.errors import InputError
    from keras_mvn.server import Server, serve
    from keras_mvn.workflows.auditing import audit
    from keras_mvn.workflows.distillation import distill
    from keras_mvn.workflows.search import tune
    from keras_mvn.workflows.search.hypermodel import HyperModel as HyperModel
    from keras_mvn.workflows.suggesting import suggest

# `HyperModel` is left out, so that `import *` works without the `tune` extra.
__all__ = [
    "InputError",
    "ReadOptions",
    "Server",
    "TextClassifier",
    "audit",
    "distill",
    "export",
    "layers",
    "models",
    "read_examples",
    "serve",
    "suggest",
    "text",
    "tune",
]

_MODULE_OF = {
    "HyperModel": "workflows.search.hypermodel",
    "audit": "workflows.auditing",
    "distill": "workflows.distillation",
    "suggest": "workflows.suggesting",
    "tune": "workflows.search",
    "InputError": "errors",
    "ReadOptions": "data",
    "TextClassifier": "classifier",
    "read_examples": "data",
    "Server": "server",
    "serve": "server",
}


def __getattr__(name: str) -> Any:
    if name not in (*__all__, *_MODULE_OF):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULE_OF.get(name, name)}")
    return getattr(module, name) if name in _MODULE_OF else module
