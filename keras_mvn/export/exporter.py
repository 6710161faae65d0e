"""An export's steps in order: check the input, write, verify, publish."""

import tempfile
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from keras_mvn.data.atomic import full_disk_reported
from keras_mvn.errors import InputError
from keras_mvn.export.labels import check_label_count, label_names
from keras_mvn.export.onnx_folder import write_onnx_folder
from keras_mvn.export.versions import ExportFormat, check_destination, publish, replace_folder
from keras_mvn.runtime import Effort
from keras_mvn.runtime.abstention import choose_abstention
from keras_mvn.runtime.predictor import EFFORTS
from keras_mvn.runtime.signatures import DEFAULT_TOP_K
from keras_mvn.tensorflow_import import prepare_tensorflow

if TYPE_CHECKING:
    import keras


def export_model(
    model: "keras.Model",
    labels: Iterable[Any],
    directory: str | Path,
    *,
    format: ExportFormat = "saved-model",
    top_k: int = DEFAULT_TOP_K,
    int8: bool = False,
    allow_label_change: bool = False,
    min_confidence: float | None = None,
    reject_unknown: bool = False,
    effort: Effort | None = None,
) -> Path:
    """Writes a checked export, and returns its folder.

    Args:
        model: A `TextModel`, or any Keras model from `(batch,)` strings, through a `Tokenizer`, to probabilities.
        labels: A name for each of the model's outputs, in order.
        directory: The folder that the server watches, which gets the next numbered version; or the ONNX folder itself.
            It is created if need be.
        format: A SavedModel for TF Serving, or a folder for onnxruntime. That takes a `TextModel` with mvn or amvn.
        top_k: How many labels the `top_k` signature gives, if the model has as many.
        int8: Store a SavedModel's large tables in a byte for each value.
        allow_label_change: Go ahead even if the labels differ from the previous export's.
        min_confidence: Below this, `serving_default` answers with an empty label.
        reject_unknown: It does so too for a text that is unlike the training texts.
        effort: Which texts reach the encoder stage; by default, the model decides. `fast` leaves the encoder out.
    """
    names = label_names(labels)
    if not isinstance(top_k, Integral) or top_k < 1:
        raise InputError(f"`top_k` must be a whole number of at least 1, got {top_k!r}.")
    for name, value, choices in (("format", format, get_args(ExportFormat)), ("effort", effort or "auto", EFFORTS)):
        if value not in choices:
            raise InputError(f"`{name}` must be one of {', '.join(choices)}, got {value!r}.")
    abstention = choose_abstention(None, min_confidence, reject_unknown)
    if int8 and format == "onnx":
        raise InputError("`int8` is for the format saved-model. In an ONNX export, the encoder is always in int8.")
    check_destination(directory, names, allow_label_change, format)
    prepare_tensorflow()
    import tensorflow as tf

    # Built elsewhere, since TensorFlow reads some characters of a path as a pattern. On the CPU, as the check runs.
    with full_disk_reported(tempfile.gettempdir()), tempfile.TemporaryDirectory() as scratch, tf.device("CPU"):
        export = Path(scratch)
        if format == "onnx":
            write_onnx_folder(export, _converted(model, names, effort), int(top_k), abstention)
            return replace_folder(export, Path(directory))
        from keras_mvn.export.graph.assembled import graph_for
        from keras_mvn.export.saved_model import write_saved_model
        from keras_mvn.export.verification import verifying

        graph = graph_for(model, int8, effort)
        check_label_count(graph.num_classes, names)
        with verifying(export, graph, names, abstention):
            write_saved_model(export, graph, names, int(top_k), abstention)
        return publish(export, Path(directory), names, allow_label_change)


def _converted(model: "keras.Model", labels: list[str], effort: Effort | None) -> dict[str, bytes]:
    from keras_mvn.export.onnx_model import ConversionError, convert, converts

    if not converts(model):
        raise InputError("Only mvn and amvn models have an ONNX form. Export this one as a saved-model.")
    check_label_count(model.network.num_classes, labels)
    try:
        return convert(model, labels, only=effort or model.effort)
    except ConversionError as error:
        raise InputError(f"Nothing was exported, because {error}.") from error
