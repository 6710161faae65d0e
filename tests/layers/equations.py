"""The Adversarial Multi-Binary paper's equations in NumPy, for one example and one class at a time."""

import numpy as np
from scipy.special import softmax


def randomize(layer, seed=0):
    """Replaces the starting weights, whose zeros and small sizes would hide mistakes."""
    rng = np.random.default_rng(seed)
    for weight in layer.trainable_weights:
        weight.assign(rng.normal(scale=0.5, size=weight.shape))


def attend(layer, group, rows):
    """The weighted sum of `(steps, dim)` rows by a `GroupedAttention`, and the weights."""
    if not len(rows):
        return np.zeros(rows.shape[1]), np.zeros(0)
    kernel, bias, context = (weight[0 if layer.shared else group] for weight in layer.get_weights())
    weights = softmax(np.tanh(rows @ kernel + bias[:, 0]) @ context[0])
    return weights @ rows, weights


def paper_terms(heads, rows, label, prior_log_odds=0):
    """Equations 2 to 10 for the unmasked `(steps, classes, dim)` rows of one example."""
    classes = range(heads.num_classes)
    specific = [attend(heads.class_attention, k, rows[:, k])[0] for k in classes]
    binary = [softmax(heads.binary_kernel.numpy()[k] @ specific[k] + [prior_log_odds, 0]) for k in classes]
    probabilities = softmax([heads.class_kernel.numpy()[k, 0] @ specific[k] for k in classes])
    terms = {
        "class_loss": -np.log(probabilities[label]),
        "binary_loss": -sum(np.log(binary[k][0 if k == label else 1]) for k in classes),
    }
    if not heads.adversarial:
        return terms
    if len(rows) < 2:
        return terms | {"adversarial_loss": 0, "orthogonality_loss": 0, "discriminator_accuracy": 0}
    agnostic = [attend(heads.shared_attention, k, rows[:, k])[0] for k in classes]
    guesses = [softmax(agnostic[k] @ heads.discriminator.kernel.numpy()) for k in classes]
    return terms | {
        "adversarial_loss": -sum(np.log(guesses[k][k]) for k in classes),
        "orthogonality_loss": sum((specific[k] @ agnostic[k]) ** 2 for k in classes),
        "discriminator_accuracy": np.mean([guesses[k].argmax() == k for k in classes]),
    }


def bilstm(layer, group, rows):
    """One group of a `GroupedBiLSTM` over `(steps, dim)` rows."""

    def lstm(lane, rows):
        kernel, recurrent, bias = (weight[lane] for weight in layer.get_weights())
        hidden, cell, outputs = np.zeros(layer.units), 0, []
        for row in rows:
            i, f, c, o = np.split(row @ kernel + hidden @ recurrent + bias, 4)
            cell = cell / (1 + np.exp(-f)) + np.tanh(c) / (1 + np.exp(-i))
            hidden = np.tanh(cell) / (1 + np.exp(-o))
            outputs.append(hidden)
        return np.array(outputs)

    return np.hstack([lstm(2 * group, rows), lstm(2 * group + 1, rows[::-1])[::-1]])


def pool(layer, group, rows):
    """One group of a `GroupedPooling` over `(steps, dim)` rows."""
    if layer.pooling == "attention":
        return attend(layer.attention, group, rows)[0]
    return {"mean": np.mean, "max": np.max}[layer.pooling](rows, axis=0)
