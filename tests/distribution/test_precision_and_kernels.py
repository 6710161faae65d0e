"""Mixed precision, and whether a GPU could run the training graph."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.models import NETWORKS
from tests.distribution.graphs import has_gpu_kernel, step_operations, types
from tests.distribution.runs import NO_DROPOUT, flat, make_branch

EVERY_LAYER = {"rows": 80, "convolutions": True, "token_dropout": 0.1, "pooling": "max"}
CASES = [("mvn", "float16"), ("amvn", "bfloat16"), ("amb", "float16")]


@functools.cache
def trained(model, precision):
    branch = make_branch(model=model, mixed_precision=precision, **EVERY_LAYER)
    branch.fit(earlier=[])
    return branch


@pytest.mark.parametrize(("model", "precision"), CASES)
def test_reduced_precision_learns_a_float32_model(model, precision):
    branch = trained(model, precision)
    fitter, (first, second) = branch.fitter, branch.loop.state.history
    assert second["loss"] < first["loss"]
    assert fitter.network.compute_dtype == precision
    assert isinstance(fitter.network.optimizer, keras.optimizers.LossScaleOptimizer) == (precision == "float16")
    assert keras.config.dtype_policy().name == fitter.finished(fitter.weights()).dtype_policy.name == "float32"


def test_loss_scaling_keeps_the_tables_gradient_sparse():
    fitter = trained("mvn", "float16").fitter
    batch = tf.constant([[4, 5, 6]]), tf.constant([0]), tf.constant([1.0])
    table = fitter.network.embedding.table
    graph = tf.function(fitter.network.train_step, autograph=False).get_concrete_function(batch).graph
    definition = graph.as_graph_def(add_shapes=True)
    nodes = [*definition.node, *(node for function in definition.library.function for node in function.node_def)]
    shapes = {
        tuple(size.size for size in shape.dim) for node in nodes for shape in node.attr["_output_shapes"].list.shape
    }
    assert (-1, table.shape[1]) in shapes and tuple(table.shape) not in shapes

    before = table.numpy()
    fitter.network.optimizer.dynamic_scale.assign(256.0)
    fitter.network.train_step(batch)
    assert np.flatnonzero((table.numpy() != before).any(axis=1)).tolist() == [4, 5, 6]


@pytest.mark.parametrize(("model", "precision"), CASES)
def test_no_string_enters_the_training_graph(model, precision):
    used = set().union(*map(types, step_operations(trained(model, precision))))
    assert tf.as_dtype(precision).as_datatype_enum in used and tf.string.as_datatype_enum not in used


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This TensorFlow has no GPU kernels.")
@pytest.mark.parametrize(("model", "precision"), CASES)
def test_operations_have_gpu_kernels(model, precision):
    lacking = {each.op for each in step_operations(trained(model, precision)) if not has_gpu_kernel(each)}
    assert not has_gpu_kernel(tf.compat.v1.NodeDef(op="StringLower"))
    assert not lacking


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="Needs a GPU.")
@pytest.mark.parametrize("model", NETWORKS)
def test_a_gpu_agrees_with_the_cpu(model):
    weights = []
    for device in ("GPU:0", "CPU:0"):
        with tf.device(device):
            branch = make_branch(rows=80, model=model, strategy="single", optimizer="rmsprop", **NO_DROPOUT)
            branch.fit(earlier=[])
        assert branch.fitter.network.embedding.table.value.device.endswith(device)
        weights.append(flat(branch.fitter.weights().values()))
    np.testing.assert_allclose(*weights, atol=5e-3)  # GPUs multiply in TensorFloat-32.
