"""The ONNX export: a folder that needs only onnxruntime, `tokenizers` and NumPy."""

import dataclasses
import json
import subprocess
import sys
from importlib import resources
from pathlib import Path

from keras_mvn.errors import InputError
from keras_mvn.runtime import Abstention
from keras_mvn.runtime.onnx_predictor import MANIFEST

PACKAGE = "keras_mvn_runtime"
# The modules of `keras_mvn.runtime` that import nothing else of keras-mvn.
MODULES = (
    "__init__",
    "batching",
    "boilerplate",
    "decisions",
    "onnx_predictor",
    "predictor",
    "signatures",
    "stage",
    "tokenizer",
    "word_scores",
)
EXAMPLE = f"""\
import {PACKAGE}
model = {PACKAGE}.load()
print(model.serving_default(["My order has not arrived."]))
"""
REQUIREMENTS = "numpy>=2.5\nonnxruntime>=1.32\ntokenizers>=1.0.1\n"
# Runs the example with everything out of reach that the folder must not need.
CHECK = "import sys; sys.modules.update(dict.fromkeys(['keras_mvn', 'keras', 'tensorflow', 'onnx'])); import example"


def write_onnx_folder(folder: Path, files: dict[str, bytes], top_k: int, abstention: Abstention | None) -> None:
    """Writes a converted model's `files` with the runtime and an example, and runs that in a fresh process.

    `top_k` and `abstention` are the arguments that the folder's `Signatures` will be made with.
    """
    source = resources.files("keras_mvn.runtime")
    files = {
        **files,
        **{f"{PACKAGE}/{module}.py": source.joinpath(f"{module}.py").read_bytes() for module in MODULES},
        "example.py": EXAMPLE.encode(),
        "requirements.txt": REQUIREMENTS.encode(),
    }
    options = {"top_k": top_k, "abstention": abstention and dataclasses.asdict(abstention)}
    manifest = {**json.loads(files[MANIFEST]), **options, "files": sorted(files)}
    (folder / PACKAGE).mkdir()
    for name, content in {**files, MANIFEST: json.dumps(manifest, indent=1).encode()}.items():
        (folder / name).write_bytes(content)
    result = subprocess.run([sys.executable, "-B", "-c", CHECK], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise InputError(f"Nothing was exported, because a fresh process could not run the folder: {reason}")


def earlier_labels(directory: Path) -> list[str] | None:
    """The labels of the ONNX export in `directory`, or None if the folder is empty or absent.

    An export replaces the whole folder, so one that holds anything else is refused.
    """
    entries = (path.relative_to(directory) for path in directory.rglob("*") if not path.is_dir())
    if not (present := {path.as_posix() for path in entries if "__pycache__" not in path.parts}):
        return None
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        foreign, labels = present - set(manifest["files"]), manifest["labels"]
    except OSError, ValueError, KeyError, TypeError:
        foreign = present
    if foreign:
        raise InputError(
            f"{directory} holds {min(foreign)}, which is no part of an ONNX export and would be lost. "
            "Name a new or empty folder."
        )
    return labels
