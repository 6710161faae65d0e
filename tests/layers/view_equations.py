"""The Multi-View Network paper's equations in NumPy, for one text and one view at a time."""

import numpy as np
from scipy.special import softmax


def selections(selector, rows, extra_rows=()):
    """Equations 1 to 3 for a text's unmasked `(steps, dim)` rows."""
    every_row = np.array([*rows, *extra_rows])
    result = []
    for view, matrix in enumerate(np.split(selector.kernel.numpy(), selector.views, axis=1)):
        scores = np.array([selector.query.numpy()[view] @ np.tanh(matrix.T @ row) for row in every_row])
        for step in range(len(rows) if selector.word_order else 0):
            scores[step] += 10 * selector.places.numpy()[min(step, 15), view]
            for lag in range(1, min(step, 2) + 1):
                scores[step] += rows[step - lag] @ selector.context.numpy()[:, (lag - 1) * selector.views + view]
        result.append(softmax(scores) @ every_row)
    return np.array(result)


def views(chain, selected):
    """Equations 4 and 5."""
    result = list(selected)
    for view in range(1, len(selected) - 1):
        if chain.links != "none":
            earlier = result[:view] if chain.links == "all" else [result[view - 1]]
            result[view] = np.tanh(np.concatenate([*earlier, selected[view]]) @ chain.kernels[view - 1].numpy())
    return np.array(result)


def convolution_rows(layer, rows):
    result = []
    for order, kernel, bias in zip(layer.orders, layer.kernels, layer.bias.numpy(), strict=True):
        filters = np.vstack(np.split(kernel.numpy(), order, axis=1))
        padded = np.pad(rows, ((0, order), (0, 0)))
        result.append(np.max([np.tanh(padded[s : s + order].ravel() @ filters + bias) for s in range(len(rows))], 0))
    return np.array(result)


def probabilities(network, ids):
    def dense(layer, inputs):
        return inputs @ layer.kernel.numpy() + layer.bias.numpy()

    rows = np.tanh(dense(network.projection, network.embedding.table.numpy()[ids]))
    extra_rows = () if network.convolutions is None else convolution_rows(network.convolutions, rows)
    joined = views(network.chain, selections(network.selector, rows, extra_rows)).ravel()
    return softmax(dense(network.scores, np.tanh(dense(network.hidden, joined))))
