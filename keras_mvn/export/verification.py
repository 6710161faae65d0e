"""The check that every export passes before it appears."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import tensorflow as tf

from keras_mvn.errors import InputError
from keras_mvn.export.graph.serving_graph import ServingGraph
from keras_mvn.export.ops import unservable_ops
from keras_mvn.export.requests import as_example, probe_texts
from keras_mvn.runtime import Abstention, Prediction

TOLERANCE = 1e-5
# An explanation costs a prediction for each word, so only short texts get one.
EXPLAINED_BYTES = 40
STANDALONE = (sys.executable, "-P", str(Path(__file__).with_name("standalone.py")))

Answers = dict[str, dict[str, np.ndarray]]  # By signature, then by output.


@contextmanager
def verifying(export: Path, graph: ServingGraph, labels: list[str], abstention: Abstention | None) -> Iterator[None]:
    """Checks the export that is written inside. The checking process loads TensorFlow meanwhile."""
    texts = probe_texts(graph.model)
    with fresh_process(export, texts) as run:
        yield
        if ops := unservable_ops(export):
            raise _failure(f"the stock server cannot run {', '.join(ops)}. Replace the layers that use them")
        own, answers = graph.answer(tf.constant(texts)), run()
    expected = own.probabilities.numpy()
    compare(answers, expected, labels)
    _check_explanations(answers["explain"], expected[[len(text) <= EXPLAINED_BYTES for text in texts]])
    # From the export's own probabilities, so that rounding cannot carry one across a threshold.
    served = answers["serving_default"]["probabilities"].astype(np.float32)
    chosen = graph.model.choose(served).numpy() if graph.multi_label else None
    prediction = Prediction(served, own.unknown.numpy(), own.cut.numpy(), own.passed_on.numpy(), chosen)
    _check_decisions(answers["serving_default"], prediction, abstention, labels)


@contextmanager
def fresh_process(
    export: Path, texts: list[bytes], command: Sequence[str] = STANDALONE
) -> Iterator[Callable[[], Answers]]:
    """Yields a function for every signature's answers. `command` takes the arguments of `standalone.py`."""
    inputs = {"serving_default": texts, "top_k": texts, "classify": [as_example(t).SerializeToString() for t in texts]}
    inputs["explain"] = [text for text in texts if len(text) <= EXPLAINED_BYTES]

    def run() -> Answers:
        errors = process.communicate()[1]
        if process.returncode:
            last_lines = errors.decode(errors="replace").strip().splitlines()[-3:]
            raise _failure(f"a fresh process could not run it (status {process.returncode}): {' '.join(last_lines)}")
        return {
            signature: {name: np.array(values, object) for name, values in outputs.items()}
            for signature, outputs in json.loads(answers.read_bytes()).items()
        }

    with tempfile.TemporaryDirectory() as scratch:
        requests, answers = Path(scratch, "requests.json"), Path(scratch, "answers.json")
        requests.write_text(json.dumps(inputs, default=lambda value: value.decode("latin-1")))
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        with Popen(
            [*command, export, requests, answers], stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment
        ) as process:
            try:
                yield run
            finally:
                process.kill()


def compare(answers: Answers, expected: np.ndarray, labels: list[str]) -> None:
    """Holds every output to the `expected` probabilities. Labels that tie within the tolerance may swap."""
    places = {_as_sent(label): place for place, label in enumerate(labels)}
    default, top, classify = answers["serving_default"], answers["top_k"], answers["classify"]
    if classify["classes"].tolist() != [list(places)] * len(expected):
        raise _failure("its labels are not the model's")

    def probabilities_of(names: np.ndarray) -> np.ndarray:
        return np.take_along_axis(expected, np.vectorize(places.__getitem__)(names), axis=1)

    best = -np.sort(-expected, axis=1)[:, : top["scores"].shape[1]]
    abstains = default.get("abstained", np.full(len(expected), "")) != ""
    if ((default["label"] == "") != abstains).any() and "" not in places:
        raise _failure("it does not abstain where the model does")
    answered = np.where(abstains, top["labels"][:, 0], default["label"])
    outputs = {
        "`probabilities`": (default["probabilities"], expected),
        "`confidence`": (default["confidence"], best[:, 0]),
        "`label`": (probabilities_of(answered[:, None]), best[:, :1]),
        "top_k's `scores`": (top["scores"], best),
        "top_k's `labels`": (probabilities_of(top["labels"]), best),
        "classify's `scores`": (classify["scores"], expected),
    }
    for name, (given, wanted) in outputs.items():
        error = np.abs(given.astype(float) - wanted).max() if given.shape == wanted.shape else np.inf
        if not error <= TOLERANCE:  # Also when it is NaN.
            raise _failure(f"{name} is off by {error:.2g} from the model's, and at most {TOLERANCE:g} is allowed")


def _check_explanations(answers: dict[str, np.ndarray], expected: np.ndarray) -> None:
    """A text's word scores and baseline must add up to the log-odds of the model's own answer."""
    log_odds = answers["scores"].astype(float).sum(axis=1) + answers["baseline"].astype(float)
    error = np.abs(1 / (1 + np.exp(-log_odds)) - expected.max(axis=1))[(answers["words"] != "").any(axis=1)]
    if not error.max(initial=0) <= 100 * TOLERANCE:
        raise _failure("its word scores do not add up to its answers")


def _check_decisions(
    answers: dict[str, np.ndarray], prediction: Prediction, abstention: Abstention | None, labels: list[str]
) -> None:
    if abstention and answers["abstained"].tolist() != abstention.reasons(prediction).tolist():
        raise _failure("it does not abstain where the model does")
    if prediction.chosen is not None:
        kept = (abstention or Abstention()).label_sets(prediction)
        expected = [{_as_sent(labels[place]) for place in np.flatnonzero(row)} for row in kept]
        if [set(row) - {""} for row in answers["labels"]] != expected:
            raise _failure("its sets of labels are not the model's")


def _as_sent(label: str) -> str:
    return label.encode().decode("latin-1")


def _failure(reason: str) -> InputError:
    return InputError(f"Nothing was exported, because the export failed its check: {reason}.")
