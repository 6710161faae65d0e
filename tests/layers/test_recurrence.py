import pytest
import tensorflow as tf

from keras_mvn.layers.recurrence import run_lstms
from tests.distribution.graphs import kernels_of


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This TensorFlow has no GPU kernels.")
def test_a_gpu_joins_the_two_directions_in_its_own_memory():
    @tf.function
    def run(table, kernel):
        return run_lstms([table] * 2, [kernel] * 2, tf.range(5), tf.constant([2, 3]), training=False)

    graph = run.get_concrete_function(tf.zeros((1, 5, 8)), tf.zeros((1, 2, 8))).graph
    (join,) = [operation.type for operation in graph.get_operations() if "Stitch" in operation.type]
    on_host = [
        set(kernel.host_memory_arg)
        for kernel in kernels_of(join).kernel
        if kernel.device_type in ("GPU", "DEFAULT")
        and tf.float32.as_datatype_enum in kernel.constraint[0].allowed_values.list.type
    ]
    assert on_host == [{"indices"}]
