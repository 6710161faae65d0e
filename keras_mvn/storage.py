"""Opening and saving models. TensorFlow loads only for what the runtime cannot do."""

import hashlib
import importlib.util
import logging
import zipfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError
from keras_mvn.export.labels import label_names
from keras_mvn.runtime import Effort, OnnxPredictor, Predictor
from keras_mvn.runtime.abstention import Threshold, choose_threshold
from keras_mvn.runtime.model_file import FORMAT_VERSION, KERAS_WEIGHTS, MEMBER, RUNTIME_FOLDER, Description, ModelFile
from keras_mvn.tensorflow_import import has_gpu, prepare_tensorflow

if TYPE_CHECKING:
    from keras_mvn.models.text_model import TextModel

logger = logging.getLogger(__name__)

__all__ = [
    "FORMAT_VERSION",
    "MEMBER",
    "Description",
    "OpenModel",
    "check_model_path",
    "open_model",
    "read_description",
    "save_model",
]


class OpenModel:
    """A model in its two forms, the Keras model and the predictor. Each is made when it is first asked for.

    Args:
        description: The model's labels, settings and training report.
        source: The file that holds it, or the Keras model itself.
    """

    def __init__(self, description: Description, source: "ModelFile | TextModel") -> None:
        self.description = description
        self._source = source
        self.file = source if isinstance(source, ModelFile) else None

    @property
    def sources(self) -> list[Path]:
        """The model's file, if it has one, which no output may replace."""
        return [] if self.file is None else [self.file.path]

    @cached_property
    def keras_model(self) -> "TextModel":
        return self._source if self.file is None else _load_keras_model(self.file)  # type: ignore[return-value]

    @cached_property
    def predictor(self) -> Predictor:
        """Runs on onnxruntime where the model has, or converts to, ONNX graphs, and otherwise on TensorFlow."""
        labels = label_names(self.description.labels)
        if self.file is not None and (files := self.file.runtime_files()):
            return OnnxPredictor(files)
        model = self.keras_model
        prepare_tensorflow()
        # A file without graphs is not converted now: its encoder, in int8, would give slightly different answers.
        if self.file is None and (files := _runtime_files(model, labels)):
            return OnnxPredictor(files)
        return self._on_tensorflow

    def predictor_for(self, effort: Effort | None) -> Predictor:
        """`predictor`, unless an encoder would read every text and TensorFlow has a GPU to run it on."""
        predictor = self.predictor
        if predictor.resolve(effort) != "auto" and predictor.is_slow(effort) and has_gpu():
            return self._on_tensorflow
        return predictor

    @cached_property
    def _on_tensorflow(self) -> Predictor:
        model = self.keras_model
        from keras_mvn.export.graph.fallback import TensorFlowPredictor

        return TensorFlowPredictor(model, label_names(self.description.labels))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the model's file."""
        assert self.file is not None
        return hashlib.sha256(self.file.content).hexdigest()

    def threshold_for(self, precision: float, effort: Effort | None = None) -> Threshold:
        """The confidence from which answers should be right this often."""
        return choose_threshold(self.description.report, precision, len(self.description.labels), effort)

    def __reduce__(self) -> tuple[Any, ...]:
        # Sessions and traced graphs cannot be copied to another process. They are made again there.
        return type(self), (self.description, self._source)


def open_model(path: str | Path) -> OpenModel:
    """Reads a model file whole. Raises `InputError` if it is missing, damaged or from a newer keras-mvn."""
    file = ModelFile(path)
    return OpenModel(file.description, file)


def read_description(path: str | Path) -> Description:
    """A model file's labels, settings and report. Also checks the whole file against its checksums."""
    return ModelFile(path).description


def check_model_path(path: str | Path, inputs: Iterable[Any] = ()) -> None:
    """Refuses a name that a model cannot be saved under, or that is one of `inputs`."""
    if Path(path).suffix != ".keras":
        raise InputError(f"A model's file name must end in .keras, got {path}.")
    check_writable(path, inputs)


def save_model(path: str | Path, model: "TextModel", description: Description) -> None:
    """Writes the model's file, with its ONNX graphs if it converts, whole or not at all."""
    check_model_path(path)
    prepare_tensorflow()
    with atomic_path(path) as temporary:
        model.save(temporary)
        with zipfile.ZipFile(temporary, "a") as archive:
            files = _runtime_files(model, label_names(description.labels), archive.read(KERAS_WEIGHTS))
            for name, content in files.items():
                # Weights hardly compress, and the runtime reads them where they lie.
                compression = zipfile.ZIP_STORED if name.endswith(".bin") else zipfile.ZIP_DEFLATED
                archive.writestr(RUNTIME_FOLDER + name, content, compression, compresslevel=1)
            archive.writestr(MEMBER, description.model_dump_json())


def _runtime_files(model: "TextModel", labels: list[str], keras_weights: bytes | None = None) -> dict[str, bytes]:
    """Empty for a model that only TensorFlow can run."""
    from keras_mvn.export.onnx_model import ConversionError, convert, converts

    try:
        return convert(model, labels, keras_weights) if converts(model) else {}
    except ConversionError as error:
        logger.warning("This model will predict through TensorFlow, which is slower to start, because %s.", error)
        return {}


def _load_keras_model(file: ModelFile) -> "TextModel":
    if importlib.util.find_spec("tensorflow") is None:
        raise InputError(
            f"{file.path} needs TensorFlow for this, and it is not installed. Only mvn and amvn models predict without "
            "it, and one from an earlier keras-mvn must first be saved again: `TextClassifier.load(old).save(new)`."
        )
    prepare_tensorflow()
    from keras.src.saving import saving_lib

    from keras_mvn.models.text_model import TextModel

    try:
        # Unlike `keras.saving.load_model`, this takes a file that is in memory.
        model = saving_lib.load_model(file.keras_archive(), compile=False, safe_mode=True)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _own_cause(error) or file.damaged() from error
    if not isinstance(model, TextModel) or model.network.num_classes != len(file.description.labels):
        raise file.damaged()
    return model


def _own_cause(error: BaseException | None) -> InputError | None:
    """Keras wraps whatever a layer raises while it loads, such as our message about a missing extra."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__ or error.__context__
    return None if error is None else InputError(str(error))
