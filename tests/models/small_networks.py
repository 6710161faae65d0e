"""Tiny networks, and texts of three sentences, one sentence, no end mark, and nothing but padding."""

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.models import NETWORKS

IDS = np.array(
    [[4, 5, 2, 6, 2, 7, 8, 2], [9, 4, 2, 0, 0, 0, 0, 0], [5, 6, 7, 8, 9, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 0]], "int32"
)
LABELS = np.array([0, 1, 2, 1], "int32")
WEIGHTS = np.array([0.5, 2.0, 3.0, 1.0], "float32")
SMALL = {
    **dict.fromkeys(("embedding_dim", "view_dim", "selector_dim", "class_dim"), 5),
    **dict.fromkeys(("lstm_dim", "context_dim", "filters", "max_words"), 3),
    **dict.fromkeys(("dropout", "embedding_dropout", "token_dropout"), 0.0),
}


def small_network(name, **settings):
    keras.utils.set_random_seed(0)
    model = NETWORKS[name](10, 3, **SMALL | settings)
    model.embedding.table.assign(model.embedding.table * 20)  # Large enough for every term to matter.
    model.compile(keras.optimizers.SGD(0.1))
    return model


def gradients(model, ids=IDS, labels=LABELS):
    """Of the summed loss, for each trainable weight."""
    with tf.GradientTape() as tape:
        _, terms = model.loss_terms(tf.constant(ids), tf.constant(labels), training=True)
        loss = sum(term.weight * term.values for term in terms.values())
    values = tape.gradient(loss, model.trainable_weights)
    return [tf.convert_to_tensor(value).numpy() for value in values]
