"""What every layer must do, whatever it computes."""

import keras
import numpy as np
import tensorflow as tf


def check_layer(layer_class, arguments, inputs, output_shape, weight_count, tmp_path):
    """`inputs` is one batch of floats; `output_shape` leaves out the batch axis."""
    layer = layer_class(**arguments)
    assert layer_class.from_config(layer.get_config()).get_config() == layer.get_config()

    symbolic = keras.Input(inputs.shape[1:])
    model = keras.Model(symbolic, layer(symbolic))
    assert model.output_shape == (None, *output_shape)
    assert model(inputs).shape == (len(inputs), *output_shape)
    assert len(layer.weights) == weight_count

    before = layer.get_weights()
    if before:
        model.compile(keras.optimizers.SGD(1.0), "mse")
        model.train_on_batch(inputs, np.ones((len(inputs), *output_shape)))
        assert all((old != new).any() for old, new in zip(before, layer.get_weights(), strict=True))

    model.save(tmp_path / "layer.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "layer.keras")(inputs), model(inputs))

    for policy, dtype in (("mixed_float16", tf.float16), ("mixed_bfloat16", tf.bfloat16)):
        reduced = layer_class(**arguments, dtype=policy)
        reduced(inputs)
        reduced.set_weights(layer.get_weights())
        with tf.GradientTape() as tape:
            outputs = reduced(inputs)
        assert outputs.dtype == dtype
        assert all(np.isfinite(tf.convert_to_tensor(g)).all() for g in tape.gradient(outputs, reduced.weights))
        np.testing.assert_allclose(tf.cast(outputs, "float32"), model(inputs), atol=0.1)
