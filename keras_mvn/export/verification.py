"""The check that every export passes before it appears."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_mvn.errors import InputError
from keras_mvn.export.ops import unservable_ops
from keras_mvn.export.requests import as_example, probe_texts
from keras_mvn.inference.predictor import GraphPredictor

TOLERANCE = 1e-5
STANDALONE = (sys.executable, "-P", str(Path(__file__).with_name("standalone.py")))

Answers = dict[str, dict[str, np.ndarray]]  # By signature, then by output.


def verify(export: Path, predictor: GraphPredictor, labels: list[str]) -> None:
    if ops := unservable_ops(export):
        raise _failure(f"the stock server cannot run {', '.join(ops)}. Replace the layers that use them")
    texts = probe_texts(predictor.model)
    compare(run_elsewhere(export, texts), predictor.probabilities(texts), labels)


def run_elsewhere(export: Path, texts: list[bytes], command: Sequence[str] = STANDALONE) -> Answers:
    """Every signature's answers, from a fresh process. `command` takes the arguments of `standalone.py`."""
    inputs = {"serving_default": texts, "top_k": texts, "classify": [as_example(t).SerializeToString() for t in texts]}
    with tempfile.TemporaryDirectory() as scratch:
        requests, answers = Path(scratch, "requests.json"), Path(scratch, "answers.json")
        requests.write_text(json.dumps(inputs, default=lambda value: value.decode("latin-1")))
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        process = subprocess.run([*command, export, requests, answers], capture_output=True, env=environment)
        if process.returncode:
            last_lines = process.stderr.decode(errors="replace").strip().splitlines()[-3:]
            raise _failure(f"a fresh process could not run it (status {process.returncode}): {' '.join(last_lines)}")
        return {
            signature: {name: np.array(values, object) for name, values in outputs.items()}
            for signature, outputs in json.loads(answers.read_bytes()).items()
        }


def compare(answers: Answers, expected: np.ndarray, labels: list[str]) -> None:
    """Holds every output to the `expected` probabilities. Labels that tie within the tolerance may swap."""
    places = {label.encode().decode("latin-1"): place for place, label in enumerate(labels)}
    default, top, classify = answers["serving_default"], answers["top_k"], answers["classify"]
    if classify["classes"].tolist() != [list(places)] * len(expected):
        raise _failure("its labels are not the model's")

    def probabilities_of(names: np.ndarray) -> np.ndarray:
        return np.take_along_axis(expected, np.vectorize(places.__getitem__)(names), axis=1)

    best = -np.sort(-expected, axis=1)[:, : top["scores"].shape[1]]
    outputs = {
        "`probabilities`": (default["probabilities"], expected),
        "`confidence`": (default["confidence"], best[:, 0]),
        "`label`": (probabilities_of(default["label"][:, None]), best[:, :1]),
        "top_k's `scores`": (top["scores"], best),
        "top_k's `labels`": (probabilities_of(top["labels"]), best),
        "classify's `scores`": (classify["scores"], expected),
    }
    for name, (given, wanted) in outputs.items():
        error = np.abs(given.astype(float) - wanted).max() if given.shape == wanted.shape else np.inf
        if not error <= TOLERANCE:  # Also when it is NaN.
            raise _failure(f"{name} is off by {error:.2g} from the model's, and at most {TOLERANCE:g} is allowed")


def _failure(reason: str) -> InputError:
    return InputError(f"Nothing was exported, because the export failed its check: {reason}.")
