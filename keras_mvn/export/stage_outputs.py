"""Each stage's named outputs."""

import tensorflow as tf

from keras_mvn.layers.common import Tensor
from keras_mvn.models import TextModel


def fast_outputs(
    model: TextModel, network_logits: Tensor, ids: Tensor, ngram_logits: Tensor | None = None
) -> dict[str, Tensor]:
    logits = model.fast_logits(network_logits, ids, ngram_logits)
    known = tf.ones(tf.shape(ids)[:1]) if model.guard is None else tf.cast(model.guard.is_familiar(ids), tf.float32)
    outputs = {"probabilities": model.to_probabilities(logits), "unknown": 1 - known}
    gate = {} if model.encoder is None else {"passed_on": model.passes_on(outputs["probabilities"])}
    return {**outputs, "logits": logits, "familiarity": known, **gate}


def encoder_outputs(
    model: TextModel, fast_logits: Tensor, fast_familiarity: Tensor, ids: Tensor, rows: Tensor | None = None
) -> dict[str, Tensor]:
    assert model.encoder is not None
    logits = model.encoder.blend(fast_logits, model.encoder.network.logits(ids, rows=rows))
    return {"probabilities": model.to_probabilities(logits), "unknown": 1 - fast_familiarity}
