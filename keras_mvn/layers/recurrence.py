"""Many bidirectional LSTMs over the same sequences, as one loop for each direction with a hand-written backward pass.

No padding is computed. Sequences are sorted by length and taken a block at a time; each turn of a loop advances the
block's unfinished sequences by one step, in every group at once.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from keras_mvn.layers.common import Tensor

# Sequences advanced together: enough for efficient products, few enough for a turn's tensors to stay in the cache.
BLOCK = 128


class _Schedule(NamedTuple):
    """What each turn of one direction reads and writes."""

    sources: Tensor  # Where each step's input is in the flat table: turn by turn, and within a turn group by group.
    targets: Tensor  # Where its output goes, in the same order.
    bounds: Tensor  # (turns + 1,): where each turn starts in those two.
    carried: Tensor  # (turns + 1,): how many sequences each turn takes over from the one before.

    @property
    def turns(self) -> Tensor:
        return tf.size(self.bounds) - 1

    def at(self, turn: Tensor, places: Tensor, groups: int) -> Tensor:
        return tf.reshape(places[self.bounds[turn] : self.bounds[turn + 1]], (groups, -1))


def _schedules(positions: Tensor, lengths: Tensor, groups: int, table_size: Tensor) -> list[_Schedule]:
    """For the forward direction and the backward one."""
    blocks = (tf.size(lengths) + BLOCK - 1) // BLOCK
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)

    def by_block(values: Tensor) -> Tensor:
        return tf.reshape(tf.pad(tf.gather(values, order), [[0, blocks * BLOCK - tf.size(order)]]), (blocks, 1, BLOCK))

    sizes, ends = by_block(lengths), by_block(tf.cumsum(lengths))
    step = tf.range(tf.maximum(tf.reduce_max(lengths), 0))[None, :, None]
    running = step < sizes
    counts = tf.reduce_sum(tf.cast(running, tf.int32), axis=2)
    counts, carried = counts[counts > 0], (counts * tf.minimum(step[:, :, 0], 1))[counts > 0]

    # Each turn's run of steps is repeated for every group.
    rows, group = tf.size(positions), tf.range(groups)[:, None]
    start, count = tf.repeat(tf.cumsum(counts, exclusive=True), counts), tf.repeat(counts, counts)
    by_turn = tf.math.invert_permutation(tf.reshape(tf.range(rows) + (groups - 1) * start + group * count, (-1,)))
    return [
        _Schedule(
            sources=tf.gather(tf.reshape(group * table_size + tf.gather(positions, places), (-1,)), by_turn),
            targets=tf.gather(tf.reshape((group * rows + places) * 2 + direction, (-1,)), by_turn),
            bounds=tf.pad(tf.cumsum(counts * groups), [[1, 0]]),
            carried=tf.pad(carried, [[0, 1]]),
        )
        for direction, places in enumerate([(ends - sizes + step)[running], (ends - 1 - step)[running]])
    ]


def _carry(state: Tensor, kept: Tensor, size: Tensor) -> Tensor:
    """The first `kept` sequences' state, then zeros up to `size` sequences."""
    return tf.pad(state[:, :kept], [[0, 0], [0, size - kept], [0, 0]])


def _array(schedule: _Schedule, dtype: tf.DType, *shape: int | None) -> tf.TensorArray:
    return tf.TensorArray(dtype, schedule.turns, element_shape=shape, infer_shape=False, clear_after_read=False)


def _join(array: tf.TensorArray, width: int) -> Tensor:
    """Concatenates the turns' rows. Eager arrays cannot do that when there are none."""
    if tf.executing_eagerly() and not array.size():
        return tf.zeros((0, width), array.dtype)
    return tf.reshape(array.concat(), (-1, width))


def _loop(turns: Tensor, body: Any, recurrent: Tensor, totals: Any) -> Any:
    """Runs `body(turn, hidden, cell, totals)`, whose two states change size from turn to turn."""
    groups, units, _ = recurrent.shape
    empty, any_size = tf.zeros((groups, 0, units), recurrent.dtype), tf.TensorShape((groups, None, units))
    unknown = tf.nest.map_structure(lambda _: tf.TensorShape(None), totals)
    return tf.while_loop(
        lambda turn, *_: turn < turns,
        lambda turn, *state: (turn + 1, *body(turn, *state)),
        (tf.constant(0), empty, empty, totals),
        shape_invariants=(tf.TensorShape(()), any_size, any_size, unknown),
        parallel_iterations=1,  # Look-ups that ran ahead would push the current turn out of the cache.
    )[-1]


def _forward(table: Tensor, recurrent: Tensor, schedule: _Schedule, record: bool) -> tuple[Tensor, list[Any]]:
    """The outputs in the schedule's order and, if `record`, what the backward pass needs from each turn."""
    groups, units, _ = recurrent.shape

    def advance(turn: Tensor, hidden: Tensor, cell: Tensor, totals: Any) -> Any:
        outputs, history = totals
        sources = schedule.at(turn, schedule.sources, groups)
        hidden, cell = (_carry(state, schedule.carried[turn], tf.shape(sources)[1]) for state in (hidden, cell))
        gates = tf.gather(table, sources) + tf.matmul(hidden, recurrent)
        input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=2)
        input_gate, forget_gate, output_gate = map(tf.sigmoid, (input_gate, forget_gate, output_gate))
        candidate = tf.tanh(candidate)
        new_cell = forget_gate * cell + input_gate * candidate
        squashed = tf.tanh(new_cell)
        new_hidden = output_gate * squashed
        values = (hidden, cell, input_gate, forget_gate, candidate, output_gate, squashed)
        history = [array.write(turn, value) for array, value in zip(history, values, strict=False)]
        return new_hidden, new_cell, (outputs.write(turn, tf.reshape(new_hidden, (-1, units))), history)

    history = [_array(schedule, table.dtype, groups, None, units) for _ in range(7 if record else 0)]
    outputs, history = _loop(schedule.turns, advance, recurrent, (_array(schedule, table.dtype, None, units), history))
    return _join(outputs, units), history


def _backward(upstream: Tensor, table: Tensor, recurrent: Tensor, schedule: _Schedule, history: list[Any]) -> Any:
    """The gradients of `table` and `recurrent`. `d_x` is the gradient of x."""
    groups, units, width = recurrent.shape
    transposed = tf.transpose(recurrent, (0, 2, 1))

    def retreat(done: Tensor, d_hidden: Tensor, d_cell: Tensor, totals: Any) -> Any:
        d_inputs, d_recurrent = totals
        turn = schedule.turns - 1 - done
        targets = schedule.at(turn, schedule.targets, groups)
        hidden, cell, input_gate, forget_gate, candidate, output_gate, squashed = (
            array.read(turn) for array in history
        )
        d_hidden, d_cell = (_carry(d, schedule.carried[turn + 1], tf.shape(targets)[1]) for d in (d_hidden, d_cell))
        d_hidden += tf.gather(upstream, targets)
        d_cell += tf.raw_ops.TanhGrad(y=squashed, dy=d_hidden * output_gate)
        d_input_gate = tf.raw_ops.SigmoidGrad(y=input_gate, dy=d_cell * candidate)
        d_forget_gate = tf.raw_ops.SigmoidGrad(y=forget_gate, dy=d_cell * cell)
        d_candidate = tf.raw_ops.TanhGrad(y=candidate, dy=d_cell * input_gate)
        d_output_gate = tf.raw_ops.SigmoidGrad(y=output_gate, dy=d_hidden * squashed)
        d_gates = tf.concat([d_input_gate, d_forget_gate, d_candidate, d_output_gate], axis=2)
        d_inputs = d_inputs.write(turn, tf.reshape(d_gates, (-1, width)))
        d_recurrent += tf.matmul(hidden, d_gates, transpose_a=True)
        return tf.matmul(d_gates, transposed), d_cell * forget_gate, (d_inputs, d_recurrent)

    totals = (_array(schedule, table.dtype, None, width), tf.zeros_like(recurrent))
    d_inputs, d_recurrent = _loop(schedule.turns, retreat, recurrent, totals)
    d_table = tf.math.unsorted_segment_sum(_join(d_inputs, width), schedule.sources, tf.shape(table)[0])
    return d_table, tf.ensure_shape(d_recurrent, recurrent.shape)


def run_lstms(
    projected: list[Tensor], recurrent: list[Tensor], positions: Tensor, lengths: Tensor, training: bool
) -> Tensor:
    """Gives packed `(groups, rows, 2 * units)` outputs.

    Args:
        projected: For each direction, `(groups, table_size, 4 * units)` inputs after the input kernel and bias. The
            gates are in Keras's order.
        recurrent: For each direction, `(groups, units, 4 * units)` kernels.
        positions: `(rows,)` places in `projected`, one sequence after another.
        lengths: Steps in each sequence, which may be 0.
        training: Whether to keep the activations. Otherwise a gradient has to compute them again.
    """
    groups, units, width = recurrent[0].shape
    schedules = _schedules(positions, lengths, groups, tf.shape(projected[0])[1])

    @tf.custom_gradient
    def run(*inputs: Tensor) -> Any:
        directions = list(zip(inputs[:2], inputs[2:], schedules, strict=True))
        outputs, histories = zip(*(_forward(*direction, record=training) for direction in directions), strict=True)

        def gradient(upstream: Tensor) -> list[Tensor]:
            d_tables, d_kernels = zip(
                *(
                    _backward(upstream, *direction, history or _forward(*direction, record=True)[1])
                    for direction, history in zip(directions, histories, strict=True)
                ),
                strict=True,
            )
            return [*d_tables, *d_kernels]

        targets = [schedule.targets for schedule in schedules]
        # On a GPU this op leaves the outputs on the device, whereas ParallelDynamicStitch copies them to the host.
        return tf.dynamic_stitch(targets, outputs), gradient

    outputs = run(*(tf.reshape(table, (-1, width)) for table in projected), *recurrent)
    return tf.reshape(outputs, (groups, tf.size(positions), 2 * units))
