import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import MultiBinaryHeads, one_vs_rest_loss, output_as_loss
from tests.layers.contract import check_layer
from tests.layers.equations import attend, paper_terms, randomize

ROWS = np.random.default_rng(0).normal(size=(4, 5, 3, 6)).astype("float32")
MASK = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]], bool)
LABELS = np.array([2, 0, 1, 1])


def make_heads(rows=ROWS, **options):
    heads = MultiBinaryHeads(3, context_dim=4, **options)
    heads.build(rows.shape)
    randomize(heads)
    return heads


def gradients(heads, term):
    """Of one term, for the encoders' rows, the shared attention's context and the discriminator."""
    rows = tf.constant(ROWS)
    with tf.GradientTape() as tape:
        tape.watch(rows)
        values = heads(rows, mask=MASK, auxiliary=True)[term]
    sources = [rows, heads.shared_attention.context.value, heads.discriminator.kernel.value]
    return [gradient.numpy() for gradient in tape.gradient(values, sources, unconnected_gradients="zero")]


class AllOutputs(MultiBinaryHeads):
    """Joins the outputs into the single tensor that the contract expects, in which every weight has a part."""

    def call(self, rows):
        outputs = super().call(rows, auxiliary=True)
        joined = outputs["logits"] + outputs["binary_logits"] + 0.1 * outputs["adversarial"][:, None]
        return tf.cast(0.05 * joined, self.compute_dtype)

    def compute_output_spec(self, rows):
        return super().compute_output_spec(rows)


def test_contract(tmp_path):
    with keras.saving.custom_object_scope({"AllOutputs": AllOutputs}):
        check_layer(AllOutputs, {"num_classes": 3, "class_dim": 4}, ROWS[:, :, 0], (3,), 11, tmp_path)


@pytest.mark.parametrize("one_encoder", [False, True])
def test_every_term_matches_its_equation(one_encoder):
    rows = ROWS[:, :, 0] if one_encoder else ROWS
    heads, encodings = make_heads(rows, class_dim=2), rows
    if one_encoder:
        encodings = (rows @ heads.encoder_kernel.numpy() + heads.encoder_bias.numpy().T).reshape(4, 5, 3, 2)
    outputs = heads(rows, mask=MASK, auxiliary=True)
    actual = {
        "class_loss": keras.losses.sparse_categorical_crossentropy(LABELS, outputs["logits"], from_logits=True),
        "binary_loss": one_vs_rest_loss(LABELS, outputs["binary_logits"]),
        "adversarial_loss": outputs["adversarial"],
        "orthogonality_loss": outputs["orthogonality"],
        "discriminator_accuracy": outputs["discriminator_accuracy"],
    }
    prior = np.log(1 / 2) if one_encoder else 0
    expected = [paper_terms(heads, encodings[text, MASK[text]], LABELS[text], prior) for text in range(4)]
    for name, values in actual.items():
        np.testing.assert_allclose(values, [terms[name] for terms in expected], rtol=1e-4, atol=1e-6, err_msg=name)
    assert outputs["takes_part"].numpy().tolist() == [1, 1, 0, 0]
    np.testing.assert_array_equal(heads(rows, mask=MASK), outputs["logits"])


def test_both_attentions_can_be_read():
    heads = make_heads()
    weights = heads.attention(ROWS, MASK)
    for name, layer in {"class_specific": heads.class_attention, "adversarial": heads.shared_attention}.items():
        expected = np.zeros((3, 5))
        expected[:, MASK[1]] = [attend(layer, k, ROWS[1, MASK[1], k])[1] for k in range(3)]
        np.testing.assert_allclose(weights[name][1], expected, atol=1e-6)


def test_the_discriminator_descends_its_loss_while_the_shared_attention_ascends_it():
    heads = make_heads()

    def loss():
        return heads(ROWS, mask=MASK, auxiliary=True)["adversarial"].numpy().sum()

    _, of_attention, of_discriminator = gradients(heads, "adversarial")
    start = loss()
    heads.shared_attention.context.assign_sub(0.01 * of_attention)
    raised = loss()
    heads.discriminator.kernel.assign_sub(0.01 * of_discriminator)
    assert start < raised
    assert loss() < raised


@pytest.mark.parametrize("reversal", [0.0, 0.5])
def test_lambda_scales_only_the_reversed_gradient(reversal):
    full, scaled = (gradients(make_heads(reversal=strength), "adversarial") for strength in (1.0, reversal))
    for whole, part, factor in zip(full, scaled, (reversal, reversal, 1), strict=True):
        assert whole.any()
        np.testing.assert_allclose(part, factor * whole, atol=1e-6)


def test_keeping_the_reversed_gradient_from_the_encoders_changes_nothing_else():
    reaching, stopped = make_heads(), make_heads(reversal_reaches_encoders=False)
    of_rows, *others = gradients(stopped, "adversarial")
    assert not of_rows.any()
    expected = gradients(reaching, "adversarial")[1:] + gradients(reaching, "orthogonality")
    for actual, wanted in zip(others + gradients(stopped, "orthogonality"), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-6)


def test_all_terms_train_inside_a_users_model_with_stock_compile_and_fit(tmp_path):
    keras.utils.set_random_seed(0)
    ids = keras.Input((None,), dtype="int32")
    rows = keras.layers.Dense(8)(keras.layers.Embedding(9, 8, mask_zero=True)(ids))
    heads = MultiBinaryHeads(3, class_dim=4, reversal=keras.optimizers.schedules.PolynomialDecay(0.0, 5, 1.0))
    outputs = heads(rows, auxiliary=True)
    losses = {
        "logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "binary_logits": one_vs_rest_loss,
        "adversarial": output_as_loss,
        "orthogonality": output_as_loss,
    }
    loss_weights = {"logits": 1.0, "binary_logits": 0.5, "adversarial": 0.1, "orthogonality": 0.2}
    model = keras.Model(ids, {name: outputs[name] for name in losses})
    model.compile(keras.optimizers.Adam(0.05), losses, loss_weights)
    texts, labels, weights = np.array([[1, 4, 0], [2, 5, 6], [3, 0, 0]]), np.arange(3), np.array([1.0, 2.0, 0.5])
    targets, before = dict.fromkeys(losses, labels), heads.get_weights()

    history = model.fit(texts, targets, sample_weight=weights, epochs=20, verbose=0).history
    assert {f"{name}_loss" for name in losses} < set(history)
    assert all((old != new).any() for old, new in zip(before, heads.get_weights(), strict=True))
    assert model(texts)["logits"].numpy().argmax(axis=1).tolist() == [0, 1, 2]
    # The embedding's mask arrives: padding changes nothing.
    np.testing.assert_allclose(model(texts)["logits"][:1], model(texts[:1, :2])["logits"], atol=1e-5)

    model.save(tmp_path / "model.keras")
    logs = keras.saving.load_model(tmp_path / "model.keras").evaluate(
        texts, targets, sample_weight=weights, return_dict=True, verbose=0
    )
    assert logs["adversarial_loss"] == pytest.approx(np.mean(model(texts)["adversarial"] * weights), rel=1e-4)
    assert logs["loss"] == pytest.approx(sum(loss_weights[name] * logs[f"{name}_loss"] for name in losses), rel=1e-4)


def test_rows_for_the_wrong_number_of_classes_are_refused():
    with pytest.raises(ValueError, match=r"\(batch, steps, 4, dim\)"):
        MultiBinaryHeads(4)(ROWS)
