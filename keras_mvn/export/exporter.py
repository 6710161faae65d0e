"""An export's steps in order: check the input, write, verify, publish."""

import tempfile
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.errors import InputError
from keras_mvn.export.labels import label_names
from keras_mvn.export.versions import check_destination, publish
from keras_mvn.runtime import Effort
from keras_mvn.runtime.signatures import DEFAULT_TOP_K

if TYPE_CHECKING:
    import keras

ExportFormat = Literal["saved-model", "onnx"]


def export_model(
    model: "keras.Model",
    labels: Iterable[Any],
    directory: str | Path,
    *,
    format: ExportFormat = "saved-model",
    top_k: int = DEFAULT_TOP_K,
    int8: bool = False,
    allow_label_change: bool = False,
    min_confidence: float = 0.0,
    effort: Effort | None = None,
) -> Path:
    """Writes a checked SavedModel as the next numbered folder of `directory`, and returns that folder.

    Args:
        model: A `TextModel`, or any Keras model from `(batch,)` strings, through a `Tokenizer`, to probabilities.
        labels: A name for each of the model's outputs, in order.
        directory: The folder that the server watches. It is created if need be.
        top_k: How many labels the `top_k` signature gives, if the model has as many.
        int8: Store the large tables in a byte for each value.
        allow_label_change: Go ahead even if the labels differ from the previous version's.
        min_confidence: Below this, `serving_default` answers with an empty label.
    """
    names = label_names(labels)
    if not isinstance(top_k, Integral) or top_k < 1:
        raise InputError(f"`top_k` must be a whole number of at least 1, got {top_k!r}.")
    check_destination(directory, names, allow_label_change)
    import tensorflow as tf

    from keras_mvn.export.graph.assembled import predictor_for
    from keras_mvn.export.saved_model import write_saved_model
    from keras_mvn.export.verification import verifying

    # Built elsewhere, since TensorFlow reads some characters of a path as a pattern. On the CPU, as the check runs.
    with full_disk_reported(tempfile.gettempdir()), tempfile.TemporaryDirectory() as scratch, tf.device("CPU"):
        export, predictor = Path(scratch), predictor_for(model, int8)
        with verifying(export, predictor, names, min_confidence):
            write_saved_model(export, predictor, names, int(top_k), min_confidence)
        return publish(export, Path(directory), names, allow_label_change)
