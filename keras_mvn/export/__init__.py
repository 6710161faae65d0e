"""SavedModels for TF Serving, and ONNX folders: raw text in, labels out. Importing this does not load TensorFlow."""

from keras_mvn.export.exporter import DEFAULT_TOP_K, export_model
from keras_mvn.export.server import SERVER_IMAGE, paste_commands
from keras_mvn.export.versions import ExportFormat, check_destination

__all__ = ["DEFAULT_TOP_K", "SERVER_IMAGE", "ExportFormat", "check_destination", "export_model", "paste_commands"]
