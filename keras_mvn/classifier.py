"""The scikit-learn estimator. TensorFlow loads only once the input has passed its checks."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from keras_mvn import storage
from keras_mvn.cluster import is_chief
from keras_mvn.config import Settings, make_settings
from keras_mvn.data import ReadOptions, Table, as_examples, predict_table, text_parts
from keras_mvn.data.labels import check_several_classes, class_positions
from keras_mvn.errors import InputError
from keras_mvn.evaluation import Evaluation, score_predictions
from keras_mvn.export import DEFAULT_TOP_K, export_model

if TYPE_CHECKING:
    from keras_mvn.inference.predictor import Predictor
    from keras_mvn.models.text_model import TextModel
    from keras_mvn.report import TrainingReport

logger = logging.getLogger(__name__)

TEXTS_AT_ONCE = 65_536
PROBABILITIES_AT_ONCE = 16_000_000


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

    def fit(self, texts: Any, labels: Any = None, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Trains on `texts` and `labels`, on the result of `read_examples`, or on a `tf.data.Dataset`.

        A dataset holds `(text, label)` or `(text, label, weight)`, batched or not. `validation`, a `(texts, labels)`
        pair, examples or a dataset, takes the place of a held-out share of the rows.
        """
        settings = make_settings(self.get_params())
        examples = as_examples(texts, labels, sample_weight)
        check_several_classes(examples.classes)
        if validation is not None:
            validation = as_examples(*validation) if isinstance(validation, tuple | list) else as_examples(validation)
        from keras_mvn.training.trainer import train

        model, report = train(examples, validation, settings)
        return self.adopt(model, examples.classes, getattr(examples, "text_columns", ()), report)

    def adopt(
        self, model: "TextModel", classes: np.ndarray, text_columns: tuple[str, ...], report: "TrainingReport"
    ) -> Self:
        """Makes this the classifier of a model trained elsewhere, whose outputs are in the order of `classes`."""
        self.model_, self.classes_, self.text_columns_, self.report_ = model, classes, text_columns, report
        self.__dict__.pop("_predictor", None)
        return self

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

    def predict_proba(self, texts: Any) -> np.ndarray:
        """A row for each text, with a column for each of `classes_`."""
        with self._reporting_cuts() as probabilities:
            return np.concatenate([part for batch in text_parts(texts) for part in probabilities(batch)])

    def predict(self, texts: Any) -> np.ndarray:
        """The likeliest label for each text of a list, a column or a `tf.data.Dataset`."""
        with self._reporting_cuts() as probabilities:
            best = [part.argmax(axis=1) for batch in text_parts(texts) for part in probabilities(batch)]
            return self.classes_[np.concatenate(best)]

    def predict_file(
        self,
        source: str | Path | Table,
        output: str | Path | None = None,
        options: ReadOptions | None = None,
        top_k: int = 1,
    ) -> int:
        """Streams each row of a file, with `prediction` and `confidence` added, to `output` or standard output.

        With `top_k`, the runners-up follow as `prediction_2`, `confidence_2` and so on. Returns the number of rows.
        """
        if top_k < 1:
            raise InputError(f"`top_k` must be at least 1, got {top_k}.")
        with self._reporting_cuts() as probabilities:

            def new_columns(texts: list[str]) -> dict[str, np.ndarray]:
                ranks, confidences = map(
                    np.concatenate, zip(*(_top(p, top_k) for p in probabilities(texts)), strict=True)
                )
                columns = {}
                for rank in range(ranks.shape[1]):
                    suffix = f"_{rank + 1}" if rank else ""
                    columns[f"prediction{suffix}"] = self.classes_[ranks[:, rank]]
                    columns[f"confidence{suffix}"] = confidences[:, rank]
                return columns

            output = None if output is None else Path(output)
            return predict_table(source, output, options, new_columns, remembered_text_columns=self.text_columns_)

    def evaluate(self, texts: Any, labels: Any = None) -> Evaluation:
        """Scores the model on `texts` and `labels`, on the result of `read_examples`, or on a `tf.data.Dataset`."""
        examples = as_examples(texts, labels)
        truth: list[np.ndarray] = []
        predicted: list[np.ndarray] = []
        with self._reporting_cuts() as probabilities:
            for chunk in examples.chunks():
                truth.append(chunk.labels)
                predicted.extend(part.argmax(axis=1) for part in probabilities(list(chunk.texts)))
        positions = class_positions(examples.classes, self.classes_)
        unknown = positions < 0
        if unknown.any():
            shown = ", ".join(map(repr, examples.classes[unknown][:5].tolist()))
            logger.warning("The model lacks %d of these labels (%s); their rows count as errors.", unknown.sum(), shown)
        positions[unknown] = len(self.classes_) + np.arange(unknown.sum())
        names = [*self.classes_.tolist(), *examples.classes[unknown].tolist()]
        return score_predictions(positions[np.concatenate(truth)], np.concatenate(predicted), names)

    @contextmanager
    def _reporting_cuts(self) -> Iterator[Callable[[list[str]], Iterator[np.ndarray]]]:
        """Yields a function from texts to probabilities, in parts of bounded size. Warns once of all cut texts."""
        predictor, cut = self._predictor, 0
        size = min(TEXTS_AT_ONCE, PROBABILITIES_AT_ONCE // len(self.classes_))

        def probabilities(texts: list[str]) -> Iterator[np.ndarray]:
            nonlocal cut
            for start in range(0, len(texts) or 1, size):
                part, was_cut = predictor(texts[start : start + size])
                cut += int(np.count_nonzero(was_cut))
                yield part

        yield probabilities
        if cut:
            logger.warning("%d texts were cut at %s. Train with a higher limit to read more.", cut, predictor.limits)

    def save(self, path: str | Path) -> None:
        """Writes one `.keras` file, whole or not at all. Of several workers, only the chief does."""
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

    def export(
        self, directory: str | Path, *, top_k: int = DEFAULT_TOP_K, int8: bool = False, allow_label_change: bool = False
    ) -> Path | None:
        """Writes the next numbered version for TF Serving, and returns it. See `keras_mvn.export.export_model`.

        Of several workers, only the chief does; the others return None.
        """
        model = self.keras_model
        if not is_chief(make_settings(self.get_params()).strategy):
            return None
        return export_model(
            model, self.classes_, directory, top_k=top_k, int8=int8, allow_label_change=allow_label_change
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        model, description = storage.load_model(path)
        return cls(**description.settings).adopt(
            model, description.classes, description.text_columns, description.report
        )

    def __getstate__(self) -> dict[str, Any]:
        # A traced graph cannot be copied to another process; it is traced again there.
        return {name: value for name, value in super().__getstate__().items() if name != "_predictor"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags


def _top(probabilities: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if count == 1:
        ranks = probabilities.argmax(axis=1)[:, None]
    else:
        ranks = np.argsort(-probabilities, axis=1, kind="stable")[:, :count].copy()
    return ranks, np.take_along_axis(probabilities, ranks, axis=1)
