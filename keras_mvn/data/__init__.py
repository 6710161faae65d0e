"""Files and in-memory columns in, checked examples out; result tables."""

from keras_mvn.data.examples import Chunk, Examples
from keras_mvn.data.file_examples import FileExamples, read_examples
from keras_mvn.data.inputs import as_examples, as_held_out, as_labelled
from keras_mvn.data.memory import MemoryExamples, as_texts, text_parts
from keras_mvn.data.options import ReadOptions
from keras_mvn.data.prediction import check_prediction_input, predict_table
from keras_mvn.data.readers import open_table
from keras_mvn.data.readers.tfds import is_tfds
from keras_mvn.data.table import Table

__all__ = [
    "Chunk",
    "Examples",
    "FileExamples",
    "MemoryExamples",
    "ReadOptions",
    "Table",
    "as_examples",
    "as_held_out",
    "as_labelled",
    "as_texts",
    "check_prediction_input",
    "is_tfds",
    "open_table",
    "predict_table",
    "read_examples",
    "text_parts",
]
