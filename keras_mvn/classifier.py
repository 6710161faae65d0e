"""The scikit-learn estimator. TensorFlow loads only once the input has passed its checks."""

import inspect
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from keras_mvn import storage
from keras_mvn.cluster import is_chief
from keras_mvn.config import STRUCTURE_SETTINGS, Settings, check_same_structure, make_settings
from keras_mvn.data import (
    Examples,
    ReadOptions,
    Table,
    as_examples,
    as_held_out,
    as_labelled,
    predict_table,
    text_parts,
)
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.examples import object_column
from keras_mvn.data.labels import check_several_classes, label_position
from keras_mvn.errors import InputError
from keras_mvn.evaluation import Evaluation, Outcomes, collect_outcomes, score_outcomes
from keras_mvn.explanation import Explanations
from keras_mvn.export import DEFAULT_TOP_K, export_model
from keras_mvn.inference.abstention import Threshold, choose_threshold
from keras_mvn.inference.answers import best_labels, label_set_columns, ranked_columns
from keras_mvn.trained import Trained

if TYPE_CHECKING:
    from keras_mvn.inference.explainer import Explainer
    from keras_mvn.inference.predictor import Predictor
    from keras_mvn.models.text_model import TextModel

TRACED = ("_predictor", "_explainer")


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Learns labels from raw texts. Takes any of `keras_mvn.config.Settings` as keyword arguments, and needs none.

    Attributes:
        classes_: The labels, sorted, in the order of `predict_proba`'s columns.
        report_: Rows, epochs and validation scores of the training run.
        text_columns_: The columns that the training texts came from, if they came from a file that named them.

    >>> texts, labels = ["win a prize", "see you at lunch"] * 4, ["spam", "ham"] * 4
    >>> TextClassifier(vectors="none").fit(texts, labels).predict(["a prize"]).tolist()
    ['spam']
    """

    def __init__(self, **settings: Any) -> None:
        if unknown := settings.keys() - Settings.model_fields.keys():
            make_settings(dict.fromkeys(unknown))  # Raises, naming the nearest settings.
        for name, field in Settings.model_fields.items():
            setattr(self, name, settings.get(name, field.default))

    # scikit-learn finds an estimator's parameters and their defaults in this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *inspect.signature(Settings).parameters.values(),
        ]
    )

    def fit(
        self,
        texts: Any,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        groups: Any = None,
        dates: Any = None,
    ) -> Self:
        """Trains on `texts` and `labels`, on the result of `read_examples`, or on a `tf.data.Dataset`.

        A text's label may be a list of labels. A dataset holds `(text, label)` or `(text, label, weight)`, batched or
        not. `validation`, a `(texts, labels)` pair, examples or a dataset, takes the place of a held-out share of the
        rows. With `groups` or `dates`, one for each text, that share is whole groups or the latest rows.
        """
        settings = make_settings(self.get_params())
        examples, held_out = as_examples(texts, labels, sample_weight, groups, dates), as_held_out(validation)
        check_several_classes(examples.classes)
        from keras_mvn.training.trainer import train

        return self.adopt(train(examples, held_out, settings), examples.text_columns)

    def fit_more(self, texts: Any, labels: Any = None, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Goes on from the present weights, with corrected rows, new words or new labels. Takes data as `fit` does.

        Give the earlier rows too if you have them. Without them, the model rehearses on texts that it makes up.
        """
        start, params = self.trained, self.get_params()
        check_same_structure(self._fitted_settings, params)
        built = start.model.network.settings.model_dump(include=STRUCTURE_SETTINGS)
        settings = make_settings(
            {**params, **built, "max_tokens": params["max_tokens"] or start.model.tokenizer.max_tokens}
        )
        examples, held_out = as_examples(texts, labels, sample_weight), as_held_out(validation)
        from keras_mvn.training.trainer import train

        return self.adopt(train(examples, held_out, settings, start), examples.text_columns or self.text_columns_)

    def adopt(self, trained: Trained, text_columns: tuple[str, ...] = ()) -> Self:
        """Makes this the classifier of a model trained elsewhere."""
        self.model_, self.classes_, self.report_ = trained.model, trained.classes, trained.report
        self.text_columns_, self._fitted_settings = text_columns, self.get_params()
        for name in TRACED:
            self.__dict__.pop(name, None)
        return self

    @property
    def trained(self) -> Trained:
        return Trained(self.keras_model, self.classes_, self.report_)

    @property
    def keras_model(self) -> "TextModel":
        """The Keras model from strings to probabilities, with its `tokenizer`, `network` and `ngrams`."""
        if not hasattr(self, "model_"):
            raise NotFittedError("This TextClassifier is not trained yet. Call `fit`, or use `TextClassifier.load`.")
        return self.model_

    @cached_property
    def _predictor(self) -> "Predictor":
        model = self.keras_model
        from keras_mvn.inference.predictor import Predictor

        return Predictor(model)

    @cached_property
    def _explainer(self) -> "Explainer":
        from keras_mvn.inference.explainer import Explainer

        return Explainer(self._predictor, self.classes_)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """A row for each text, with a column for each of `classes_`."""
        return np.concatenate(list(self._probabilities(text_parts(texts))))

    def predict(self, texts: Any, precision: float | None = None) -> np.ndarray:
        """The likeliest label for each text of a list, a column or a `tf.data.Dataset`, or the list of its labels.

        With `precision`, the answer is None below the confidence that `threshold_for` gives.
        """
        least, parts = self._min_confidence(precision), self._probabilities(text_parts(texts))
        if not self.keras_model.network.multi_label:
            return np.concatenate([best_labels(part, self.classes_, least) for part in parts])
        sets = (label_set_columns(part, self.model_.choose(part), self.classes_)["prediction"] for part in parts)
        return object_column([labels.tolist() for part in sets for labels in part])

    def threshold_for(self, precision: float) -> Threshold:
        """The confidence from which answers should be right this often, and the share of texts expected to reach it."""
        return choose_threshold(self.trained.report, precision, len(self.classes_))

    def _min_confidence(self, precision: float | None) -> float | None:
        return None if precision is None else self.threshold_for(precision).confidence

    def predict_file(
        self,
        source: str | Path | Table,
        output: str | Path | None = None,
        options: ReadOptions | None = None,
        top_k: int = 1,
        precision: float | None = None,
    ) -> int:
        """Streams each row of a file, with `prediction` and `confidence` added, to `output` or standard output.

        With `top_k`, the runners-up follow as `prediction_2`, `confidence_2` and so on. Returns the number of rows.
        """
        if top_k < 1:
            raise InputError(f"`top_k` must be at least 1, got {top_k}.")
        model, least = self.keras_model, self._min_confidence(precision)

        def columns(part: np.ndarray) -> dict[str, np.ndarray]:
            if model.network.multi_label and top_k == 1:
                return label_set_columns(
                    part, model.choose(part), self.classes_, (options or ReadOptions()).label_separator
                )
            return ranked_columns(part, self.classes_, top_k, least)

        with self._predictor.reporting_cuts() as probabilities:

            def new_columns(texts: list[str]) -> dict[str, np.ndarray]:
                parts = list(map(columns, probabilities(texts)))
                return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

            output = None if output is None else Path(output)
            return predict_table(source, output, options, new_columns, remembered_text_columns=self.text_columns_)

    def explain(self, texts: Any, label: Any = None) -> Explanations:
        """For each text, how each word speaks for or against `label`, which by default is the text's likeliest."""
        explainer, place = self._explainer, -1 if label is None else label_position(label, self.classes_)
        return Explanations(each for part in text_parts(texts) for each in explainer(part, place))

    def evaluate(
        self,
        texts: Any,
        labels: Any = None,
        *,
        precision: float | None = None,
        baseline: "TextClassifier | None" = None,
        report: str | Path | None = None,
    ) -> Evaluation:
        """Scores the model on `texts` and `labels`, on the result of `read_examples`, or on a `tf.data.Dataset`.

        Args:
            precision: Also score the answers that `predict` would give with it.
            baseline: Another classifier, to test whether this one is worse.
            report: An HTML file to write.
        """
        examples, least = as_examples(texts, labels), self._min_confidence(precision)
        if report is not None:
            check_writable(report)
        outcomes = self._outcomes(examples)
        evaluation = score_outcomes(outcomes, least, None if baseline is None else baseline._outcomes(examples))
        if report is not None:
            from keras_mvn.evaluation.html_report import write_report

            write_report(
                report, evaluation, outcomes, self.report_.history, lambda rows: self.explain(examples.texts_at(rows))
            )
        return evaluation

    def score(self, texts: Any, labels: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. With several labels a text, the share of texts that get exactly theirs."""
        return float(np.average(self._outcomes(as_examples(texts, labels)).mistakes == 0, weights=sample_weight))

    def score_views(self, training: Any, test: Any) -> dict[Any, list[float]]:
        """For each label, the F1 that naive Bayes reaches with each view alone. Takes pairs or examples."""
        model, data = self.keras_model, [as_labelled(part) for part in (training, test)]
        from keras_mvn.evaluation.view_scores import score_views

        return score_views(model, self.classes_, *data)

    def _outcomes(self, examples: Examples) -> Outcomes:
        choose = self.model_.choose if self.keras_model.network.multi_label else None
        return collect_outcomes(examples, self.classes_, self._probabilities(examples.text_chunks()), choose)

    def _probabilities(self, chunks: Iterable[list[str]]) -> Iterator[np.ndarray]:
        with self._predictor.reporting_cuts() as probabilities:
            for texts in chunks:
                yield from probabilities(texts)

    def save(self, path: str | Path) -> None:
        """Writes one `.keras` file, whole or not at all, and removes the run's checkpoint. Other workers do nothing."""
        model, settings = self.keras_model, make_settings(self.get_params())
        if not is_chief(settings.strategy):
            return
        description = storage.Description(
            labels=self.classes_.tolist(),
            text_columns=self.text_columns_,
            settings=settings.of_model(),
            report=self.report_,
        )
        storage.save_model(path, model, description)
        # Only now, so that a failed save costs no training, and only once, as a later run may use the same name.
        if checkpoint := self._fitted_settings.pop("checkpoint", None):
            Path(checkpoint).unlink(missing_ok=True)

    def export(
        self,
        directory: str | Path,
        *,
        top_k: int = DEFAULT_TOP_K,
        int8: bool = False,
        allow_label_change: bool = False,
        precision: float | None = None,
    ) -> Path | None:
        """Writes the next numbered version for TF Serving, and returns it. See `keras_mvn.export.export_model`.

        Of several workers, only the chief does; the others return None.
        """
        model, least = self.keras_model, self._min_confidence(precision) or 0.0
        if not is_chief(make_settings(self.get_params()).strategy):
            return None
        return export_model(
            model,
            self.classes_,
            directory,
            top_k=top_k,
            int8=int8,
            allow_label_change=allow_label_change,
            min_confidence=least,
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        model, description = storage.load_model(path)
        trained = Trained(model, description.classes, description.report)
        return cls(**description.settings).adopt(trained, description.text_columns)

    def __getstate__(self) -> dict[str, Any]:
        # A traced graph cannot be copied to another process; it is traced again there.
        return {name: value for name, value in super().__getstate__().items() if name not in TRACED}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags
