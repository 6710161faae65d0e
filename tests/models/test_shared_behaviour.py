"""What the multi-binary networks and their comparisons must all do."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.models.small_networks import IDS, LABELS, gradients, small_network

every_network = pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("amb", {}),
        ("mb", {}),
        ("amvn", {}),
        ("cnn", {}),
        *(("han", {"pooling": p}) for p in ("attention", "mean", "max")),
    ],
)
every_family = pytest.mark.parametrize("name", ["amb", "amvn", "cnn", "han"])


@every_network
def test_empty_inputs_give_finite_outputs_and_gradients(name, settings):
    model = small_network(name, **settings)
    for ids in (IDS, IDS[3:], IDS[:, :0], IDS[:0], np.full((1, 2), 2, "int32")):
        assert all(np.isfinite(gradient).all() for gradient in gradients(model, ids, LABELS[: len(ids)]))
        np.testing.assert_allclose(np.sum(model(ids), axis=1), np.ones(len(ids)), atol=1e-6)


@every_network
def test_a_text_alone_equals_the_text_in_a_batch(name, settings):
    model = small_network(name, **settings)
    np.testing.assert_allclose(model(IDS[1:2, :3]), model(IDS, training=True)[1:2], atol=1e-6)


@every_network
def test_sample_weights_count_as_repeated_rows(name, settings):
    weighted, repeated = small_network(name, **settings), small_network(name, **settings)
    weighted.train_step((IDS, LABELS, np.array([3.0, 0.0, 1.0, 0.0])))
    repeated.train_step((IDS[[0, 0, 0, 2]], LABELS[[0, 0, 0, 2]]))
    for actual, expected in zip(weighted.get_weights(), repeated.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@every_family
def test_it_learns_and_every_weight_survives_saving(name, tmp_path):
    model = small_network(name, reversal_steps=5, dropout=0.1, token_dropout=0.1)
    model.compile(keras.optimizers.Adam(0.03))
    model.fit(np.tile(IDS[:3], (60, 1)), np.tile(LABELS[:3], 60), batch_size=3, verbose=0)
    assert np.argmax(model(IDS[:3]), axis=1).tolist() == [0, 1, 2]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded(IDS), model(IDS))
    for actual, expected in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, expected)


@every_family
@pytest.mark.parametrize("setting", ["dropout", "token_dropout"])
def test_dropout_acts_in_training_only(name, setting):
    plain, dropped = small_network(name), small_network(name, **{setting: 0.5})
    dropped.set_weights(plain.get_weights())
    for training in (False, True):
        outputs = dropped.loss_terms(tf.constant(IDS), LABELS, training)[0]
        assert np.allclose(outputs, plain(IDS), atol=1e-6) != training


@every_family
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(name, policy):
    full = small_network(name)
    keras.config.set_dtype_policy(policy)
    try:
        reduced = small_network(name)
    finally:
        keras.config.set_dtype_policy("float32")
    np.testing.assert_allclose(reduced(IDS), full(IDS), atol=0.02)
    for actual, expected in zip(gradients(reduced), gradients(full), strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.1)
