"""What a training step's graph is made of."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

kernels_of = functools.cache(kernels.get_registered_kernels_for_op)


def step_operations(branch):
    """Those of loops and branches included."""
    batches = branch.fitter.batches(branch.job.rows.training)
    graph = branch.fitter.step_loop.get_concrete_function(batches, tf.constant(1)).graph.as_graph_def()
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def types(operation):
    return {kind for value in operation.attr.values() for kind in (value.type, *value.list.type) if kind}


def has_gpu_kernel(operation):
    """For the operation's own types. A `DEFAULT` kernel serves every device."""

    def allows(constraint):
        value = operation.attr[constraint.name]
        return set(value.list.type or filter(None, [value.type])) <= set(constraint.allowed_values.list.type)

    registered = kernels_of(operation.op).kernel
    return any(each.device_type in ("GPU", "DEFAULT") and all(map(allows, each.constraint)) for each in registered)
