"""The scikit-learn estimator. TensorFlow loads only for training, and only once the input has passed its checks."""

import inspect
from pathlib import Path
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin

from keras_mvn import storage
from keras_mvn.config import Settings, check_same_structure, make_settings
from keras_mvn.data import as_examples, as_held_out
from keras_mvn.data.atomic import check_writable
from keras_mvn.data.label_names import NoExamples, as_label_names, check_labels_can_be_learnt
from keras_mvn.data.labels import check_several_classes
from keras_mvn.data.unlabelled import unlabelled_texts
from keras_mvn.fitted import FittedClassifier, also_takes_x_and_y
from keras_mvn.trained import Trained


class TextClassifier(FittedClassifier, ClassifierMixin, BaseEstimator):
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

    @also_takes_x_and_y
    def fit(
        self,
        texts: Any = None,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        groups: Any = None,
        dates: Any = None,
        unlabelled: Any = None,
        label_names: Any = None,
    ) -> Self:
        """Trains on `texts` and `labels`, on the result of `read_examples`, or on a `tf.data.Dataset`.

        A text's label may be a list of labels. A dataset holds `(text, label)` or `(text, label, weight)`, batched or
        not. `validation`, a `(texts, labels)` pair, examples or a dataset, takes the place of a held-out share of the
        rows. With `groups` or `dates`, one for each text, that share is whole groups or the latest rows. `unlabelled`
        texts, or the path of a file of them, are labelled by a first model, and the final one learns from them too.

        `label_names` is a list of labels, a mapping from labels to descriptions, or the path of a file of either. With
        it, a label needs no rows, and `texts` and `labels` may be left out.
        """
        settings = make_settings(self.get_params())
        has_no_rows = label_names is not None and texts is None and labels is None
        examples = NoExamples() if has_no_rows else as_examples(texts, labels, sample_weight, groups, dates)
        held_out = as_held_out(validation, examples.text_columns)
        from keras_mvn.workflows.distillation import self_train, unlabelled_texts

        if label_names is not None:
            names, more = as_label_names(label_names), unlabelled_texts(unlabelled, None, examples.text_columns)
            check_labels_can_be_learnt(names, examples)
            from keras_mvn.workflows.naming import train_from_names

            return self.adopt(train_from_names(names, examples, held_out, more, settings), examples.text_columns)
        check_several_classes(examples.classes)
        from keras_mvn.workflows.fitting import train_fresh

        if unlabelled is not None:
            return self.adopt(self_train(self, examples, held_out, unlabelled), examples.text_columns)
        return self.adopt(train_fresh(examples, held_out, settings), examples.text_columns)

    @also_takes_x_and_y
    def fit_more(self, texts: Any, labels: Any = None, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Goes on from the present weights, with corrected rows, new words or new labels. Takes data as `fit` does.

        Give the earlier rows too if you have them. Without them, the model also trains on texts that it generates.
        """
        start, params = self.trained, self.get_params()
        check_same_structure(self._fitted_settings, params)
        examples = as_examples(texts, labels, sample_weight, remembered_text_columns=self.text_columns_)
        held_out = as_held_out(validation, self.text_columns_)
        from keras_mvn.workflows.continuing import train_further

        trained = train_further(start, examples, held_out, make_settings(params))
        return self.adopt(trained, examples.text_columns or self.text_columns_)

    @also_takes_x_and_y
    def calibrate(self, texts: Any, labels: Any = None, sample_weight: Any = None, *, out_of_scope: Any = None) -> Self:
        """Sets the calibration, the gate and the thresholds from labelled texts that the model was not trained on.

        Takes data as `fit` does, and trains nothing. `out_of_scope` texts, or the path of a file of them, belong to no
        class, and teach the model which texts to call unknown.
        """
        start = self.trained
        examples = as_examples(texts, labels, sample_weight, remembered_text_columns=self.text_columns_)
        outside = unlabelled_texts(out_of_scope, None, self.text_columns_)
        from keras_mvn.workflows.calibrating import recalibrate

        settings = make_settings(self._fitted_settings | {"effort": start.model.effort})
        return self.adopt(recalibrate(start, examples, outside, settings), self.text_columns_)

    def adopt(self, trained: Trained, text_columns: tuple[str, ...] = ()) -> Self:
        """Makes this the classifier of a model trained elsewhere, from the file columns named `text_columns`."""
        self.classes_, self.report_, self.text_columns_ = trained.classes, trained.report, text_columns
        self._opened = storage.OpenModel(self._describe(trained), trained.model)
        self._fitted_settings = self.get_params()
        return self

    @property
    def trained(self) -> Trained:
        """The Keras model with its labels and report, as training takes and returns them."""
        return Trained(self.keras_model, self.classes_, self.report_)

    def _describe(self, trained: Trained) -> storage.Description:
        return storage.Description(
            labels=trained.classes.tolist(),
            text_columns=self.text_columns_,
            settings=make_settings(self.get_params()).of_model() | {"model": trained.model.network.architecture},
            report=trained.report,
        )

    def save(self, path: str | Path) -> None:
        """Writes one `.keras` file, whole or not at all, and removes the run's checkpoint. Other workers do nothing."""
        trained = self.trained
        if not self._is_chief():
            return
        check_writable(path, [self._fitted_settings.get("checkpoint")])
        storage.save_model(path, trained.model, self._describe(trained))
        # Only now, so that a failed save costs no training, and only once, as a later run may use the same name.
        if checkpoint := self._fitted_settings.pop("checkpoint", None):
            Path(checkpoint).unlink(missing_ok=True)

    @classmethod
    def of(cls, model: storage.OpenModel) -> Self:
        """The classifier of a model that is already open, with the settings that it was trained with."""
        classifier = cls(**model.description.settings)._use(model)
        classifier._fitted_settings = classifier.get_params()
        return classifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags
