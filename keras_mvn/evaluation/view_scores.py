"""What each view knows on its own: Figure 3 of Guo, Cherry and Su (2017)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB

from keras_mvn.data import Examples
from keras_mvn.data.labels import class_positions
from keras_mvn.errors import InputError
from keras_mvn.export.graph.grouping import group_size_for, map_by_length, tokenize_in_groups
from keras_mvn.layers.common import Tensor
from keras_mvn.models import TextModel, ViewNetwork
from keras_mvn.text.normalization import as_strings


def score_views(model: TextModel, classes: np.ndarray, training: Examples, test: Examples) -> dict[Any, list[float]]:
    """For each label, the F1 on `test` of a naive Bayes classifier that is fitted to one view of `training`."""
    network = model.network
    if not isinstance(network, ViewNetwork):
        raise InputError(f"{network.architecture} has no views to score. The models mvn and amvn do.")
    if training.multi_label or test.multi_label:
        raise InputError("Views are scored on texts with one label each, and some of these have several.")

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def views_of(texts: Tensor) -> Tensor:
        ids, lengths, _ = tokenize_in_groups(model.tokenizer, texts)
        specs = [tf.TensorSpec([None, None, None])]
        limit, size = model.tokenizer.max_tokens, group_size_for(network)
        return map_by_length(lambda ids: [network.views(ids)], ids, lengths, limit, specs, size)[0]

    def batches(examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each view's vectors, and the labels, of the rows whose label the model has."""
        places = class_positions(examples.classes, classes)
        for chunk in examples.chunks():
            if (known := places[chunk.labels] >= 0).any():
                yield views_of(as_strings(chunk.texts)).numpy()[known].swapaxes(0, 1), places[chunk.labels][known]

    judges: list[GaussianNB] = []
    positions = np.arange(len(classes))
    for views, labels in batches(training):
        judges = judges or [GaussianNB() for _ in views]
        for judge, view in zip(judges, views, strict=True):
            judge.partial_fit(view, labels, positions)
    with np.errstate(all="ignore"):  # A class without training rows has no prior.
        results = [
            ([j.predict(v) for j, v in zip(judges, views, strict=False)], labels) for views, labels in batches(test)
        ]
    if not judges or not results:
        raise InputError("No label of this data is one of the model's. Check its label column.")
    guesses, truth = (np.concatenate(parts, axis=-1) for parts in zip(*results, strict=True))
    scores = [f1_score(truth, guess, labels=positions, average=None, zero_division=0) for guess in guesses]
    return dict(zip(classes.tolist(), np.transpose(scores).tolist(), strict=True))
