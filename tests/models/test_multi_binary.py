import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.layers import one_vs_rest_loss, output_as_loss
from tests.layers.equations import paper_terms
from tests.models.small_networks import IDS, LABELS, WEIGHTS, gradients, small_network


@pytest.mark.parametrize("name", ["amb", "mb"])
def test_the_logs_are_the_weighted_terms_of_equation_11(name):
    model = small_network(name, alpha=0.3, beta=0.7, gamma=0.2, delta=5.0)
    rows, mask = (part.numpy() for part in model.encode(IDS))
    terms = [paper_terms(model.heads, rows[text, mask[text]], LABELS[text]) for text in range(4)]
    expected = {term: np.mean([example[term] for example in terms] * WEIGHTS) for term in terms[0]}
    factors = {"binary_loss": 0.3, "class_loss": 0.7, "adversarial_loss": 0.2, "orthogonality_loss": 5.0}
    expected["loss"] = sum(factor * expected.get(term, 0) for term, factor in factors.items())
    if name == "amb":  # Only the first and third texts have two sentences or more.
        accuracies = [terms[text]["discriminator_accuracy"] for text in (0, 2)]
        expected["discriminator_accuracy"] = np.average(accuracies, weights=WEIGHTS[[0, 2]])
    assert min(expected.values()) > 0
    logs = model.test_step((IDS, LABELS, WEIGHTS))
    assert {term: float(value) for term, value in logs.items()} == pytest.approx(expected, rel=1e-4)


def test_amb_without_its_two_terms_has_the_gradients_of_mb():
    amb, mb = small_network("amb", gamma=0.0, delta=0.0), small_network("mb")
    adversary = {id(weight) for weight in amb.heads.shared_attention.weights + amb.heads.discriminator.weights}
    in_both = [id(weight) not in adversary for weight in amb.trainable_weights]
    mb.set_weights([weight for weight, kept in zip(amb.get_weights(), in_both, strict=True) if kept])
    expected = iter(gradients(mb))
    for gradient, kept in zip(gradients(amb), in_both, strict=True):
        assert gradient.any() == kept
        np.testing.assert_allclose(gradient, next(expected) if kept else 0, atol=1e-6)


def test_without_reversal_and_orthogonality_the_adversary_only_watches():
    watched, plain = small_network("amvn", reversal=0.0, delta=0.0), small_network("amvn", gamma=0.0, delta=0.0)
    for weight, actual, expected in zip(watched.trainable_weights, gradients(watched), gradients(plain), strict=True):
        assert np.allclose(actual, expected, atol=1e-7) == (weight is not watched.heads.discriminator.kernel)
    assert watched.test_step((IDS, LABELS))["orthogonality_loss"] > 0


@pytest.mark.parametrize("name", ["amb", "amvn"])
def test_prediction_reads_no_weight_of_the_adversary_or_the_binary_heads(name):
    model = small_network(name)
    with tf.GradientTape() as tape:
        probabilities = model(IDS)
    read, heads = {id(variable) for variable in tape.watched_variables()}, model.heads
    assert id(heads.class_kernel.value) in read
    unused = [heads.binary_kernel, *heads.shared_attention.weights, *heads.discriminator.weights]
    assert not read & {id(weight.value) for weight in unused}
    np.testing.assert_allclose(model.loss_terms(IDS, LABELS, training=False)[0], probabilities, atol=1e-6)


def test_one_view_takes_no_part_in_the_adversarial_terms():
    logs = small_network("amvn", views=1).test_step((IDS, LABELS))
    assert logs["adversarial_loss"] == logs["orthogonality_loss"] == logs["discriminator_accuracy"] == 0


def test_amvn_classifies_given_views():
    model = small_network("amvn")
    np.testing.assert_allclose(tf.nn.softmax(model.classify(model.views(IDS))), model(IDS), atol=1e-6)


def test_attention_covers_the_real_sentences_only():
    weights = small_network("amb").attention(IDS)
    for name in ("class_specific", "adversarial"):
        assert np.count_nonzero(weights[name], axis=2).tolist() == [[3] * 3, [1] * 3, [2] * 3, [0] * 3]
        np.testing.assert_allclose(np.sum(weights[name][:3], axis=2), 1, atol=1e-6)


def test_a_network_keeps_its_terms_inside_a_larger_model():
    inner, alone = small_network("amvn", reversal_steps=2), small_network("amvn", reversal_steps=2)
    ids = keras.Input((None,), dtype="int32")
    outputs = inner.head_outputs(ids)
    losses = {
        "logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "binary_logits": one_vs_rest_loss,
        "adversarial": output_as_loss,
        "orthogonality": output_as_loss,
    }
    outer = keras.Model(ids, {name: outputs[name] for name in losses})
    outer.compile(keras.optimizers.SGD(0.1), losses, dict(zip(losses, (1.0, 0.5, 0.1, 0.1), strict=True)))
    outer.fit(IDS, dict.fromkeys(losses, LABELS), sample_weight=WEIGHTS, epochs=3, verbose=0)
    for _ in range(3):
        alone.train_step((IDS, LABELS, WEIGHTS))
    for actual, expected in zip(inner.get_weights(), alone.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.slow
def test_two_replicas_equal_one_device():
    command = [sys.executable, "-m", "tests.models.two_replicas"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for name, (single, mirrored) in json.loads(run.stdout).items():
        assert single.keys() == mirrored.keys()
        for key in single:
            np.testing.assert_allclose(mirrored[key], single[key], atol=1e-5, err_msg=f"{name} {key}")
