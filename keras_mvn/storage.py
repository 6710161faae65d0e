"""The model file: an ordinary `.keras` archive with one more member, which holds the labels and the format version."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from keras_mvn.data.atomic import atomic_path, check_writable
from keras_mvn.errors import InputError
from keras_mvn.report import TrainingReport

if TYPE_CHECKING:
    from keras_mvn.models.text_model import TextModel

FORMAT_VERSION = 1
MEMBER = "keras_mvn.json"


class Description(BaseModel):
    """What the file holds besides the Keras model. Reading it does not load TensorFlow."""

    format_version: int = FORMAT_VERSION
    labels: list[Any]
    text_columns: tuple[str, ...]
    settings: dict[str, Any]
    report: TrainingReport

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.labels)


def check_model_path(path: str | Path, inputs: tuple[str | Path | None, ...] = ()) -> None:
    if Path(path).suffix != ".keras":
        raise InputError(f"A model's file name must end in .keras, got {path}.")
    check_writable(path, inputs)


def save_model(path: str | Path, model: "TextModel", description: Description) -> None:
    check_model_path(path)
    with atomic_path(path) as temporary:
        model.save(temporary)
        with zipfile.ZipFile(temporary, "a") as archive:
            archive.writestr(MEMBER, description.model_dump_json())


def read_description(path: str | Path) -> Description:
    """Also checks the whole file against its checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            if MEMBER not in archive.namelist():
                raise InputError(f"{path} is not a keras-mvn classifier. Use a file from `keras-mvn train` or `save`.")
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
            fields = json.loads(archive.read(MEMBER))
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} was saved by a newer keras-mvn, in format {fields['format_version']}; this one reads up to "
                f"format {FORMAT_VERSION}. Upgrade keras-mvn."
            )
        return Description(**fields)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error


def load_model(path: str | Path) -> tuple["TextModel", Description]:
    description = read_description(path)
    import keras

    from keras_mvn.models.text_model import TextModel

    try:
        model = keras.saving.load_model(Path(path).absolute(), compile=False, safe_mode=True)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if not isinstance(model, TextModel) or model.network.num_classes != len(description.labels):
        raise _damaged(path)
    return model, description


def _damaged(path: str | Path) -> InputError:
    return InputError(f"{path} is damaged, or is not a model file. Restore it from a copy, or train again.")
