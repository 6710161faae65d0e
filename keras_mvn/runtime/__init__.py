"""Prediction without TensorFlow, on onnxruntime and `tokenizers`.

An ONNX export carries a copy of this file and of the modules that it imports. Those import one another by relative
names, and import nothing else of keras-mvn.
"""

from .decisions import Abstention
from .onnx_predictor import OnnxPredictor, load
from .predictor import Effort, Prediction, Predictor, WordScores
from .signatures import Signatures

__all__ = ["Abstention", "Effort", "OnnxPredictor", "Prediction", "Predictor", "Signatures", "WordScores", "load"]
