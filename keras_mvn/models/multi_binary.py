"""The training objective of Xu et al. (2020), for any encoder."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import keras

from keras_mvn.layers import MultiBinaryHeads, one_vs_rest_loss
from keras_mvn.layers.common import Tensor, stated_mode
from keras_mvn.models.network import Term


class MultiBinaryObjective:
    """Makes a `Network` that ends in `MultiBinaryHeads` minimise equation 11. List it first among the bases.

    It does not extend `Network` itself, because a functional model's class cannot inherit from it twice.
    """

    adversarial: ClassVar[bool] = True
    has_binary_heads: ClassVar[bool] = True
    objective_arguments = ("alpha", "beta", "gamma", "delta", "reversal", "reversal_steps", "reversal_reaches_encoders")

    # Supplied by the network.
    settings: SimpleNamespace
    num_classes: int
    heads: MultiBinaryHeads
    multi_label: bool
    to_probabilities: keras.layers.Layer
    class_loss: Callable[..., Tensor]
    encode: Callable[..., tuple[Tensor, Tensor]]  # From ids and `training` to the heads' rows and mask.

    def make_heads(self, **options: Any) -> MultiBinaryHeads:
        settings = self.settings
        self.logged_terms: tuple[str, ...] = ("binary_loss",) if self.multi_label else ("class_loss", "binary_loss")
        if self.adversarial:
            self.logged_terms += ("adversarial_loss", "orthogonality_loss", "discriminator_accuracy")
        reversal = settings.reversal
        if settings.reversal_steps and self.adversarial:
            reversal = keras.optimizers.schedules.PolynomialDecay(0.0, settings.reversal_steps, settings.reversal)
        return MultiBinaryHeads(
            self.num_classes,
            adversarial=self.adversarial,
            reversal=reversal,
            reversal_reaches_encoders=settings.reversal_reaches_encoders,
            multi_label=self.multi_label,
            name="logits",
            **options,
        )

    def head_outputs(self, ids: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        """All the outputs of `MultiBinaryHeads`. Symbolic ids work too, to make them part of a larger model."""
        rows, mask = self.encode(ids, training)
        return self.heads(rows, mask=mask, auxiliary=True, **stated_mode(training))

    def attention(self, ids: Tensor) -> dict[str, Tensor]:
        """The `class_specific` and any `adversarial` weights: `(batch, num_classes, sentences or views)`."""
        return self.heads.attention(*self.encode(keras.ops.convert_to_tensor(ids, "int32")))

    def loss_terms(self, ids: Tensor, labels: Tensor, training: bool) -> tuple[Tensor, dict[str, Term]]:
        settings, outputs = self.settings, self.head_outputs(ids, training)
        probabilities = self.to_probabilities(outputs["logits"])
        terms = {"binary_loss": Term(one_vs_rest_loss(labels, outputs["binary_logits"]), settings.alpha)}
        if not self.multi_label:
            terms["class_loss"] = Term(self.class_loss(labels, probabilities), settings.beta)
        if self.adversarial:
            terms["adversarial_loss"] = Term(outputs["adversarial"], settings.gamma)
            terms["orthogonality_loss"] = Term(outputs["orthogonality"], settings.delta)
            terms["discriminator_accuracy"] = Term(outputs["discriminator_accuracy"], 0.0, outputs["takes_part"])
        return probabilities, terms
