"""Reading a model file without TensorFlow.

The file is an ordinary `.keras` archive with more members: `keras_mvn.json` describes the model and, from format 2 on,
the folder `runtime/` holds its ONNX graphs and tokenisers. The graphs point into Keras's own weights file for the
arrays that it already holds.
"""

import io
import json
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from keras_mvn.errors import InputError
from keras_mvn.report import TrainingReport
from keras_mvn.runtime.onnx_predictor import MANIFEST

FORMAT_VERSION = 2
MEMBER = "keras_mvn.json"
KERAS_WEIGHTS = "model.weights.h5"
RUNTIME_FOLDER = "runtime/"
# A zip member's local header has a fixed part, which ends with the lengths of two fields that follow it.
LOCAL_HEADER = struct.Struct("<26xHH")


class Description(BaseModel):
    """What a model file holds besides the model itself."""

    format_version: int = FORMAT_VERSION
    labels: list[Any]
    text_columns: tuple[str, ...]
    settings: dict[str, Any]
    report: TrainingReport

    @property
    def classes(self) -> np.ndarray:
        return np.array(self.labels)


class ModelFile:
    """A model file, read whole and checked against its checksums, so that it may be replaced or removed afterwards.

    Attributes:
        path: Where it was read from.
        content: The whole archive.
        description: Its labels, settings and training report.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self._name = str(path)
        try:
            self.content = self.path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
        try:
            self.description = self._describe()
        except InputError:
            raise
        except (
            *(OSError, EOFError, zipfile.BadZipFile, zlib.error, struct.error),
            *(RuntimeError, ValueError, KeyError, TypeError),
        ) as error:
            raise self.damaged() from error

    def _describe(self) -> Description:
        members = self._members(check=True)
        if MEMBER not in members:
            raise InputError(
                f"{self._name} is not a keras-mvn classifier. Use a file from `keras-mvn train` or `save`."
            )
        fields = json.loads(bytes(members[MEMBER]))
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self._name} was saved by a newer keras-mvn, in format {fields['format_version']}; this one reads up "
                f"to format {FORMAT_VERSION}. Upgrade keras-mvn."
            )
        return Description(**fields | {"report": TrainingReport.from_fields(fields["report"])})

    def _members(self, check: bool = False) -> dict[str, Any]:
        """Each member's bytes. Those that are not compressed are views of `content`, and take no more memory."""
        members: dict[str, Any] = {}
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            for member in archive.infolist():
                if member.compress_type != zipfile.ZIP_STORED:
                    members[member.filename] = archive.read(member)
                    continue
                fields = LOCAL_HEADER.unpack_from(self.content, member.header_offset)
                start = member.header_offset + LOCAL_HEADER.size + sum(fields)
                members[member.filename] = memoryview(self.content)[start : start + member.file_size]
                if check and zlib.crc32(members[member.filename]) != member.CRC:
                    raise zipfile.BadZipFile(member.filename)
        return members

    def runtime_files(self) -> dict[str, Any] | None:
        """What `OnnxPredictor` reads, or None if the model was saved without ONNX graphs."""
        files = {name.removeprefix(RUNTIME_FOLDER): content for name, content in self._members().items()}
        return files if MANIFEST in files else None

    def keras_archive(self) -> io.BytesIO:
        """The archive with only Keras's own members. Given any others, Keras unpacks everything into TMPDIR."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in self._members().items():
                if name != MEMBER and not name.startswith(RUNTIME_FOLDER):
                    archive.writestr(name, member)
        return content

    def damaged(self) -> InputError:
        return InputError(f"{self._name} is damaged, or is not a model file. Restore it from a copy, or train again.")
