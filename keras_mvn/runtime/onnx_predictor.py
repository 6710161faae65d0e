"""A model's converted graphs on onnxruntime: its fast stage, the gate, and its encoder stage."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .boilerplate import BoilerplateRemover
from .decisions import Abstention
from .predictor import Effort, Prediction, Predictor, WordScores
from .signatures import Signatures
from .stage import Arrays, Stage
from .word_scores import EXPLAINED_CHARACTERS, adding_up, deletion_effects, log_odds

MANIFEST = "manifest.json"
# The outputs of the fast stage's graph that are inputs of the encoder stage's.
HANDED_ON = ("logits", "familiarity")


class OnnxPredictor(Predictor):
    """Each graph is loaded when it is first needed, so the effort `fast` never loads the encoder.

    Args:
        files: The contents of the manifest and of the files that it names.
    """

    engine = "onnxruntime"

    def __init__(self, files: Mapping[str, Any]) -> None:
        self._files = files
        self.manifest = json.loads(bytes(files[MANIFEST]))
        self.labels = self.manifest["labels"]
        self.multi_label = self.manifest["multi_label"]
        self.has_encoder_stage = "encoder" in self.manifest["stages"]
        self.default_effort = self.manifest["effort"]
        self.limits = self.manifest["limits"]
        self._answers = ["probabilities", "unknown", *["chosen"] * self.multi_label]

    @cached_property
    def _fast(self) -> Stage:
        return Stage(self.manifest["stages"]["fast"], self._files, len(self.labels))

    @cached_property
    def _encoder(self) -> Stage:
        return Stage(self.manifest["stages"]["encoder"], self._files, len(self.labels))

    @cached_property
    def _boilerplate(self) -> BoilerplateRemover:
        return BoilerplateRemover(self.manifest["boilerplate"], self._files, self._fast.tokenizer)

    def _messages(self, texts: Sequence[str]) -> Sequence[str]:
        return self._boilerplate.remove(texts) if "boilerplate" in self.manifest else texts

    def _stage(self, passed_on: bool) -> Stage:
        return self._encoder if passed_on else self._fast

    def is_slow(self, effort: Effort | None = None) -> bool:
        return self.resolve(effort) != "fast" or self._fast.has_transformer

    def predict(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        texts = self._messages(texts)
        outputs, handed_on = self._run_fast_stage(texts, self.resolve(effort))
        if handed_on and len(rows := np.flatnonzero(outputs["passed_on"])):
            passed_on = [texts[row] for row in rows.tolist()]
            inputs = {f"fast_{name}": values[rows] for name, values in handed_on.items()}
            answers = self._encoder.run(passed_on, self._answers, **inputs)
            answers["cut"] &= outputs["cut"][rows]  # The end of a text counts as read if either stage read it.
            for name, values in answers.items():
                outputs[name][rows] = values
        return Prediction(**outputs)

    def predict_fast_stage(self, texts: Sequence[str], effort: Effort | None = None) -> Prediction:
        outputs, _ = self._run_fast_stage(self._messages(texts), self.resolve(effort))
        return Prediction(**outputs)

    def _run_fast_stage(self, texts: Sequence[str], effort: Effort) -> tuple[Arrays, Arrays]:
        """The fields of a `Prediction`, and what the encoder stage needs if it may run."""
        if effort == "fast":
            return {**self._fast.run(texts, self._answers), "passed_on": np.zeros(len(texts), bool)}, {}
        outputs = self._fast.run(texts, [*self._answers, *HANDED_ON, "passed_on"])
        outputs["passed_on"] |= effort == "full"
        return outputs, {name: outputs.pop(name) for name in HANDED_ON}

    def score_words(
        self, texts: Sequence[str], label: int | None = None, effort: Effort | None = None
    ) -> list[WordScores]:
        prediction = self.predict(texts, effort)
        labels = prediction.probabilities.argmax(axis=1) if label is None else np.full(len(texts), label)
        found: dict[int, WordScores] = {}
        for passed_on in set(prediction.passed_on.tolist()):
            rows = np.flatnonzero(prediction.passed_on == passed_on).tolist()
            own = [texts[row] for row in rows]
            scored = self._score_by_stage(own, prediction.probabilities[rows], labels[rows], passed_on)
            found.update(zip(rows, scored, strict=True))
        return [found[row] for row in range(len(texts))]

    def _score_by_stage(
        self, texts: list[str], probabilities: np.ndarray, labels: np.ndarray, passed_on: bool
    ) -> list[WordScores]:
        """Every shortened copy goes to the stage that answered the whole text, whatever the gate would say of it."""
        effort: Effort = "full" if passed_on else "fast"

        def log_odds_of(copies: list[str], rows: np.ndarray) -> np.ndarray:
            return log_odds(self.predict(copies, effort).probabilities, labels[rows], self.multi_label)

        starts = [text[:EXPLAINED_CHARACTERS] for text in texts]
        spans = list(map(self._fast.tokenizer.words, starts))
        whole = log_odds(probabilities, labels, self.multi_label)
        empty = self.predict([""], effort).probabilities
        baselines = log_odds(empty.repeat(len(texts), axis=0), labels, self.multi_label)
        effects = deletion_effects(starts, spans, whole, log_odds_of, self._stage(passed_on).has_transformer)
        return [
            WordScores(
                label=label,
                probability=float(probabilities[row, label]),
                baseline=float(baselines[row]),
                passed_on=passed_on,
                spans=spans[row],
                scores=adding_up(effects[row], float(whole[row] - baselines[row])),
            )
            for row, label in enumerate(labels.tolist())
        ]

    def count_tokens(self, texts: Sequence[str], passed_on: bool) -> np.ndarray:
        return self._stage(passed_on).tokenizer.encode(texts).lengths

    def token_attention(self, texts: Sequence[str], passed_on: bool) -> list[dict[str, np.ndarray]]:
        return self._stage(passed_on).token_attention(texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ({name: bytes(content) for name, content in self._files.items()},)


def load(folder: str | Path = Path(__file__).parents[1]) -> Signatures:
    """Opens an ONNX export, with the options that it was exported with. By default, the one that this file is in."""
    files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    predictor = OnnxPredictor(files)
    top_k, rule = predictor.manifest["top_k"], predictor.manifest["abstention"]
    return Signatures(predictor, top_k, rule and Abstention(**rule))
