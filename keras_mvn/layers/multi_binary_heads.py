import math
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.layers.common import Shape, Tensor, register, require_positive
from keras_mvn.layers.discriminator import Discriminator
from keras_mvn.layers.gradient_reversal import GradientReversal, Strength
from keras_mvn.layers.grouped import batch_last, count_steps, step_mask
from keras_mvn.layers.grouped_attention import GroupedAttention

# Unless told otherwise, the light encoders divide this many features among the classes, within these limits.
SHARED_WIDTH, MIN_CLASS_DIM, MAX_CLASS_DIM = 192, 4, 32
# Their features start this much smaller than usual, and the classifiers' weights this much larger. A handful of
# features then moves a logit as quickly as a wide layer would, and equation 10 does not hold the logits down.
LIGHT_GAIN = 5.0


@register
class MultiBinaryHeads(keras.layers.Layer):
    """An attention and a binary classifier for each class, the multi-class one, and the adversary (Xu et al., 2020).

    Takes `(batch, steps, num_classes, dim)` rows from one encoder for each class, or `(batch, steps, dim)` rows from
    any single encoder, on top of which it gives each class a light one of its own: a narrow linear map. Masked steps
    count for nothing.

    It returns the `(batch, num_classes)` logits of equation 5, and computes nothing else. Called with
    `auxiliary=True`, it returns a dictionary of float32 tensors:

    - `logits`, and `binary_logits`, the log-odds of equation 3, for `one_vs_rest_loss` (light encoders add those of
      one class against all the rest);
    - if `adversarial`, the `(batch,)` values `adversarial` (9), `orthogonality` (10), `discriminator_accuracy` and
      `takes_part`. All four are 0 for a text of fewer than two rows, on which the two attentions cannot differ.

    Args:
        num_classes: Number of classes.
        context_dim: Width of the attentions' context vectors; by default that of the rows they read.
        class_dim: Width of each light encoder; by default narrower the more classes there are.
        dropout: Dropout on the class-specific features, before the classifiers.
        adversarial: Whether there is a shared attention and a discriminator.
        reversal: λ, the `strength` of `GradientReversal`: a number or a schedule.
        reversal_reaches_encoders: Whether the reversed gradient goes on past the shared attention.
        multi_label: For texts with any number of labels. There is no multi-class head, and `logits` are the log-odds.

    >>> heads = MultiBinaryHeads(num_classes=3)
    >>> tuple(heads(tf.ones((2, 5, 8))).shape)
    (2, 3)
    >>> sorted(heads(tf.ones((2, 5, 8)), auxiliary=True))
    ['adversarial', 'binary_logits', 'discriminator_accuracy', 'logits', 'orthogonality', 'takes_part']
    """

    def __init__(
        self,
        num_classes: int,
        context_dim: int | None = None,
        class_dim: int | None = None,
        dropout: float = 0.0,
        adversarial: bool = True,
        reversal: Strength = 1.0,
        reversal_reaches_encoders: bool = True,
        multi_label: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        widths = {"context_dim": context_dim, "class_dim": class_dim}
        require_positive(num_classes=num_classes, **{name: dim for name, dim in widths.items() if dim is not None})
        self.num_classes = num_classes
        self.context_dim = context_dim
        self.class_dim = class_dim
        self.adversarial = adversarial
        self.reversal_reaches_encoders = reversal_reaches_encoders
        self.multi_label = multi_label
        self.dropout = keras.layers.Dropout(dropout, dtype=self.dtype_policy, name="dropout")
        self.reversal = GradientReversal(reversal, dtype=self.dtype_policy, name="reversal")

    def build(self, rows_shape: Shape) -> None:
        classes, dim = self.num_classes, rows_shape[-1] or 0
        gain, self.prior_log_odds = 1.0, 0.0
        if len(rows_shape) == 3:
            # Starting from even odds, the many "no" answers would swamp the shared encoder's first steps.
            gain, self.prior_log_odds = LIGHT_GAIN, -math.log(max(classes - 1, 1))
            dim = self.class_dim or min(max(SHARED_WIDTH // classes, MIN_CLASS_DIM), MAX_CLASS_DIM)
            self.encoder_kernel = self.add_weight(
                name="encoder_kernel",
                shape=(rows_shape[-1], classes * dim),
                initializer=keras.initializers.VarianceScaling(gain**-2),
            )
            self.encoder_bias = self.add_weight(name="encoder_bias", shape=(classes * dim, 1), initializer="zeros")
        elif len(rows_shape) != 4 or rows_shape[2] != classes:
            raise ValueError(f"Expected (batch, steps, dim) or (batch, steps, {classes}, dim) rows, got {rows_shape}.")
        self.dim = dim

        def head(name: str, outputs: int) -> keras.Variable:
            spread = keras.initializers.RandomNormal(stddev=gain * dim**-0.5)
            return self.add_weight(name=name, shape=(classes, outputs, dim), initializer=spread)

        def attention(name: str, shared: bool) -> GroupedAttention:
            layer = GroupedAttention(self.context_dim or dim, shared, dtype=self.dtype_policy, name=name)
            layer.build((None, None, classes, dim))
            return layer

        self.class_kernel = None if self.multi_label else head("class_kernel", 1)
        self.binary_kernel = head("binary_kernel", 2)
        self.class_attention = attention("class_attention", shared=False)
        # The adversary is built even though prediction never calls it, so that a loaded model can go on training.
        self.reversal.build((None, classes, dim))
        if self.adversarial:
            self.shared_attention = attention("shared_attention", shared=True)
            self.discriminator = Discriminator(dtype=self.dtype_policy, name="discriminator")
            self.discriminator.build((None, classes, dim))

    def _encodings(self, rows: Tensor) -> Tensor:
        """Each class's rows, batch-last."""
        if len(rows.shape) == 4:
            return batch_last(rows)
        table = tf.reshape(tf.transpose(rows, (1, 0, 2)), (-1, rows.shape[-1]))
        kernel, bias = tf.cast(self.encoder_kernel, rows.dtype), tf.cast(self.encoder_bias, rows.dtype)
        encodings = tf.matmul(kernel, table, transpose_a=True, transpose_b=True) + bias
        return tf.reshape(encodings, (self.num_classes, self.dim, tf.shape(rows)[1], tf.shape(rows)[0]))

    def attention(self, rows: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        """The `(batch, num_classes, steps)` weights of the `class_specific` and any `adversarial` attention."""
        encodings, mask = self._encodings(tf.cast(rows, self.compute_dtype)), step_mask(rows, mask)
        layers = {"class_specific": self.class_attention}
        if self.adversarial:
            layers["adversarial"] = self.shared_attention
        return {name: tf.transpose(layer.attend(encodings, mask)[1], (2, 0, 1)) for name, layer in layers.items()}

    def call(self, rows: Tensor, mask: Tensor | None = None, auxiliary: bool = False, training: bool = False) -> Any:
        encodings, mask = self._encodings(rows), step_mask(rows, mask)
        specific, _ = self.class_attention.attend(encodings, mask)
        features = self.dropout(specific, training=training)
        if self.multi_label:
            logits = tf.cast(self._log_odds(features), features.dtype)
        else:
            logits = tf.transpose(tf.squeeze(tf.matmul(self.class_kernel, features), axis=1))
        if not auxiliary:
            return logits
        log_odds = tf.cast(logits, "float32") if self.multi_label else self._log_odds(features)
        outputs = {"logits": tf.cast(logits, "float32"), "binary_logits": log_odds}
        return {**outputs, **self._adversary(encodings, mask, specific, training)} if self.adversarial else outputs

    def _log_odds(self, features: Tensor) -> Tensor:
        # A two-way softmax is the sigmoid of the difference between its logits.
        yes, no = tf.unstack(tf.matmul(self.binary_kernel, features), axis=1)
        return tf.cast(tf.transpose(yes - no), "float32") + self.prior_log_odds

    def _adversary(self, encodings: Tensor, mask: Tensor, specific: Tensor, training: bool) -> dict[str, Tensor]:
        agnostic, _ = self.shared_attention.attend(encodings, mask)
        overlap = tf.reduce_sum(tf.cast(specific, "float32") * tf.cast(agnostic, "float32"), axis=1)
        if not self.reversal_reaches_encoders:
            # A second pass, because the orthogonality term's gradient must still reach them through the first.
            agnostic, _ = self.shared_attention.attend(tf.stop_gradient(encodings), mask)
        guesses = self.discriminator(self.reversal(tf.transpose(agnostic, (2, 0, 1)), training=training))
        loss, accuracy = self.discriminator.judge(guesses)
        takes_part = tf.cast(count_steps(mask) > 1, "float32")
        return {
            "adversarial": loss * takes_part,
            "orthogonality": tf.reduce_sum(tf.square(overlap), axis=0) * takes_part,
            "discriminator_accuracy": accuracy * takes_part,
            "takes_part": takes_part,
        }

    def compute_output_spec(
        self, rows: Tensor, mask: Tensor | None = None, auxiliary: bool = False, training: bool = False
    ) -> Any:
        shape = (rows.shape[0], self.num_classes)
        if not auxiliary:
            return keras.KerasTensor(shape, self.compute_dtype)
        shapes: dict[str, Shape] = {"logits": shape, "binary_logits": shape}
        if self.adversarial:
            shapes |= dict.fromkeys(("adversarial", "orthogonality", "discriminator_accuracy", "takes_part"), shape[:1])
        return {name: keras.KerasTensor(shape, "float32") for name, shape in shapes.items()}

    @property
    def output(self) -> Any:
        # Keras expects no call to have more outputs than this one, which would otherwise be the first call's.
        widest = max((node.outputs for node in self._inbound_nodes), key=len, default=())
        return widest if len(widest) > 1 else super().output

    def compute_mask(self, *_: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "context_dim": self.context_dim,
            "class_dim": self.class_dim,
            "dropout": self.dropout.rate,
            "adversarial": self.adversarial,
            "reversal": self.reversal.get_config()["strength"],
            "reversal_reaches_encoders": self.reversal_reaches_encoders,
            "multi_label": self.multi_label,
        }
