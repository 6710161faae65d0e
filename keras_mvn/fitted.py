"""Everything that a trained classifier does. It is kept apart from the estimator, as scikit-learn is slow to load."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from keras_mvn import storage
from keras_mvn.data import Examples, ReadOptions, Table, as_examples, as_labelled, predict_table, text_parts
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.labels import label_position
from keras_mvn.errors import InputError
from keras_mvn.explanation import Explanations
from keras_mvn.export import DEFAULT_TOP_K, ExportFormat, export_model
from keras_mvn.runtime import Abstention, Effort, Prediction
from keras_mvn.runtime.abstention import Threshold, choose_abstention, choose_threshold
from keras_mvn.runtime.answers import Columns, answer_columns, details, labels_for
from keras_mvn.runtime.explaining import explain
from keras_mvn.runtime.predictor import EFFORTS
from keras_mvn.runtime.streaming import PredictionStream

if TYPE_CHECKING:
    from keras_mvn.evaluation import Evaluation, Outcomes
    from keras_mvn.models.text_model import TextModel


def also_takes_x_and_y[Method: Callable[..., Any]](method: Method) -> Method:
    """Accepts scikit-learn's names, `X` and `y`, for `texts` and `labels`."""

    @functools.wraps(method)
    def renamed(*arguments: Any, **keywords: Any) -> Any:
        for theirs, ours in (("X", "texts"), ("y", "labels")):
            if theirs in keywords and ours not in keywords:
                keywords[ours] = keywords.pop(theirs)
        return method(*arguments, **keywords)

    return cast(Method, renamed)


class FittedClassifier:
    """The methods of `TextClassifier` that use a model.

    Wherever they take `texts`, that is a list, an array, a data frame or one of its columns, or a `tf.data.Dataset`.
    `effort` says which texts reach the encoder stage: none (`fast`), those that the fast stage is unsure of (`auto`),
    or all (`full`). A model without an encoder stage answers alike at every effort.
    """

    effort: Effort | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Opens a file that `save` or `keras-mvn train` wrote. The file is not needed afterwards."""
        return cls.of(storage.open_model(path))

    @classmethod
    def of(cls, model: storage.OpenModel) -> Self:
        """The classifier of a model that is already open."""
        return cls()._use(model)

    def _use(self, model: storage.OpenModel) -> Self:
        self._opened, description = model, model.description
        self.classes_, self.report_ = description.classes, description.report
        self.text_columns_ = description.text_columns
        return self

    @property
    def _model(self) -> storage.OpenModel:
        if not hasattr(self, "_opened"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("This TextClassifier is not trained yet. Call `fit`, or use `TextClassifier.load`.")
        return self._opened

    @property
    def keras_model(self) -> "TextModel":
        """The Keras model from strings to probabilities, with its `tokenizer`, `network` and `ngrams`.

        For a loaded classifier, asking for it is what loads TensorFlow.
        """
        return self._model.keras_model

    @also_takes_x_and_y
    def predict_proba(self, texts: Any, *, effort: Effort | None = None) -> np.ndarray:
        """A row for each text, with a column for each of `classes_`."""
        return _joined([prediction.probabilities for _, prediction in self._predictions(self._parts(texts), effort)])

    @also_takes_x_and_y
    def predict(
        self,
        texts: Any,
        precision: float | None = None,
        *,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        effort: Effort | None = None,
    ) -> np.ndarray:
        """Each text's likeliest label, or None for a missing or blank text and where the model abstains.

        A model that gives several labels returns a list for each text, without the labels that it is unsure of.

        Args:
            texts: The texts.
            precision: Abstain below the confidence that `threshold_for` gives, and on unknown texts.
            min_confidence: Abstain below this confidence.
            reject_unknown: Abstain on texts that are unlike the training texts.
            effort: Which texts reach the encoder stage.
        """
        abstention = self._abstention(precision, min_confidence, reject_unknown, effort)
        parts = self._predictions(self._parts(texts), effort)
        return _joined([labels_for(part, prediction, self.classes_, abstention) for part, prediction in parts])

    @also_takes_x_and_y
    def predict_details(
        self,
        texts: Any,
        precision: float | None = None,
        *,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        effort: Effort | None = None,
    ) -> dict[str, np.ndarray]:
        """What lies behind each answer, as columns that `pandas.DataFrame` takes. The arguments are those of `predict`.

        Returns:
            `prediction`, as `predict` gives it; the likeliest label's `confidence`; `abstained`, which is `unknown`,
            `unsure` or None; `unknown`, a score from 0 to 1 that is 0.5 or more for a text unlike the training texts;
            and the `stage` that answered, `fast` or `encoder`.
        """
        abstention = self._abstention(precision, min_confidence, reject_unknown, effort)
        parts = self._predictions(self._parts(texts), effort)
        return _joined_columns([details(part, prediction, self.classes_, abstention) for part, prediction in parts])

    def threshold_for(self, precision: float, *, effort: Effort | None = None) -> Threshold:
        """The confidence from which answers should be right this often, and the share of texts expected to reach it."""
        classes = len(self._model.description.labels)
        return choose_threshold(self.report_, precision, classes, self._effort(effort))

    def predict_file(
        self,
        source: str | Path | Table,
        output: str | Path | None = None,
        options: ReadOptions | None = None,
        top_k: int = 1,
        precision: float | None = None,
        *,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        effort: Effort | None = None,
    ) -> int:
        """Streams each row of a file, with `prediction` and `confidence` added, and returns the number of rows.

        Args:
            source: The file, in any form that `read_examples` reads.
            output: The file to write. Without it, CSV goes to standard output.
            options: How to read `source`.
            top_k: Above 1, the runners-up follow as `prediction_2`, `confidence_2` and so on.
            precision, min_confidence, reject_unknown: Leave `prediction` empty where `predict` would abstain. A last
                column, `abstained`, then says whether the text was `unknown` or the model `unsure`.
            effort: Which texts reach the encoder stage.
        """
        if top_k < 1:
            raise InputError(f"`top_k` must be at least 1, got {top_k}.")
        abstention = self._abstention(precision, min_confidence, reject_unknown, effort)
        separator = (options or ReadOptions()).label_separator
        if output is not None:
            check_writable(output := Path(output), self._model.sources)
        with self._stream(effort) as stream:

            def new_columns(texts: list[str]) -> dict[str, np.ndarray]:
                parts = (prediction for _, prediction in stream.parts(texts))
                return _joined_columns([answer_columns(p, self.classes_, abstention, top_k, separator) for p in parts])

            return predict_table(source, output, options, new_columns, remembered_text_columns=self.text_columns_)

    @also_takes_x_and_y
    def explain(self, texts: Any, label: Any = None, *, effort: Effort | None = None) -> Explanations:
        """For each text, how each word speaks for or against `label`, which by default is the text's likeliest.

        The stage that answers a text at this `effort` also explains it.
        """
        effort = self._effort(effort)
        predictor, classes = self._model.predictor_for(effort), self.classes_.tolist()
        place = None if label is None else label_position(label, self.classes_)
        found = (each for part in self._parts(texts) for each in explain(predictor, part, classes, place, effort))
        return Explanations(found, self._model.sources)

    @also_takes_x_and_y
    def evaluate(
        self,
        texts: Any,
        labels: Any = None,
        *,
        precision: float | None = None,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        baseline: "FittedClassifier | None" = None,
        report: str | Path | None = None,
        by: Any = None,
        effort: Effort | None = None,
    ) -> "Evaluation":
        """Scores the model on labelled texts.

        Args:
            texts: The texts; or, without `labels`, the result of `read_examples`, a data frame or a dataset.
            labels: A label, or a list of labels, for each text.
            precision, min_confidence, reject_unknown: Also score the answers that `predict` would give with these.
            baseline: Another classifier, to test whether this one is worse.
            report: An HTML file to write.
            by: The name of a column of the file, or a value for each text. Each value's rows are also scored apart.
            effort: Which texts reach the encoder stage, in the baseline too.
        """
        from keras_mvn.evaluation import group_rows, score_outcomes

        abstention = self._abstention(precision, min_confidence, reject_unknown, effort)
        least, examples = None if abstention is None else abstention.min_confidence, self._examples(texts, labels)
        if report is not None:
            check_writable(report, [examples, self._model.sources, baseline and baseline._model.sources])
        groups, outcomes = group_rows(examples, by), self._outcomes(examples, effort, abstention)
        others = None if baseline is None else baseline._outcomes(examples, effort)
        evaluation = score_outcomes(outcomes, least, others, groups)
        if report is not None:
            from keras_mvn.evaluation.html_report import write_report

            def explain_rows(rows: list[int]) -> Explanations:
                return self.explain(examples.texts_at(rows), effort=effort)

            model = "in memory" if self._model.file is None else self._model.file.path.name
            column = by if isinstance(by, str) else None
            write_report(report, evaluation, outcomes, self.report_.history, explain_rows, examples, model, column)
        return evaluation

    @also_takes_x_and_y
    def score(
        self, texts: Any, labels: Any = None, sample_weight: Any = None, *, effort: Effort | None = None
    ) -> float:
        """The accuracy. With several labels a text, the share of texts that get exactly theirs."""
        mistakes = self._outcomes(self._examples(texts, labels), effort).mistakes
        return float(np.average(mistakes == 0, weights=sample_weight))

    def score_views(self, training: Any, test: Any) -> dict[Any, list[float]]:
        """For each label, the F1 that naive Bayes reaches with each view alone. Takes pairs or examples."""
        model, data = self.keras_model, [as_labelled(part, self.text_columns_) for part in (training, test)]
        from keras_mvn.evaluation.view_scores import score_views

        return score_views(model, self.classes_, *data)

    def export(
        self,
        directory: str | Path,
        *,
        format: ExportFormat = "saved-model",
        top_k: int = DEFAULT_TOP_K,
        int8: bool = False,
        allow_label_change: bool = False,
        precision: float | None = None,
        min_confidence: float | None = None,
        reject_unknown: bool = False,
        effort: Effort | None = None,
    ) -> Path | None:
        """Writes the next numbered version for TF Serving, or an ONNX folder, and returns it.

        Of several workers, only the chief does; the others return None. With `precision`, the export abstains as
        `predict` does. `keras_mvn.export.export_model` describes the other arguments.
        """
        abstention = self._abstention(precision, min_confidence, reject_unknown, effort)
        if not self._is_chief():
            return None
        return export_model(
            self.keras_model,
            self.classes_,
            directory,
            format=format,
            top_k=top_k,
            int8=int8,
            allow_label_change=allow_label_change,
            **(dataclasses.asdict(abstention) if abstention else {}),
            effort=self._effort(effort),
        )

    def _is_chief(self) -> bool:
        from keras_mvn.cluster import is_chief

        return is_chief(getattr(self, "strategy", "auto"))

    def _effort(self, effort: Effort | None) -> Effort | None:
        if (effort := effort or self.effort) is not None and effort not in EFFORTS:
            raise InputError(f"`effort` must be one of {', '.join(EFFORTS)}, got {effort!r}.")
        return effort

    def _abstention(
        self, precision: float | None, min_confidence: float | None, reject_unknown: bool, effort: Effort | None
    ) -> Abstention | None:
        threshold = None if precision is None else self.threshold_for(precision, effort=effort)
        return choose_abstention(threshold, min_confidence, reject_unknown)

    def _parts(self, texts: Any) -> Iterator[list[str]]:
        return text_parts(texts, self._model.description.text_columns)

    def _examples(self, texts: Any, labels: Any) -> Examples:
        return as_examples(texts, labels, remembered_text_columns=self._model.description.text_columns)

    def _stream(self, effort: Effort | None) -> PredictionStream:
        effort = self._effort(effort)
        return PredictionStream(self._model.predictor_for(effort), effort)

    def _predictions(
        self, chunks: Iterable[list[str]], effort: Effort | None
    ) -> Iterator[tuple[Sequence[str], Prediction]]:
        with self._stream(effort) as stream:
            for texts in chunks:
                yield from stream.parts(texts)

    def _outcomes(self, examples: Examples, effort: Effort | None, abstention: Abstention | None = None) -> "Outcomes":
        from keras_mvn.evaluation import collect_outcomes

        predictions = (prediction for _, prediction in self._predictions(examples.text_chunks(), effort))
        return collect_outcomes(examples, self.classes_, predictions, self._model.predictor.multi_label, abstention)


def _joined_columns(parts: list[Columns]) -> Columns:
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
