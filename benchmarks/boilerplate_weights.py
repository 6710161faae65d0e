"""Fits the weights in `keras_mvn/models/boilerplate.py` on training rows in random wrappings, and prints them."""

import argparse
import dataclasses
import random
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy.optimize import minimize
from wrappings import for_tuning

from keras_mvn.layers.ngram_keys import adjacent_pairs
from keras_mvn.models.boilerplate import WEIGHTS, Boilerplate
from keras_mvn.text import Tokenizer, learn_vocabulary
from keras_mvn.text.normalization import as_strings
from keras_mvn.training.boilerplate import text_statistics
from keras_mvn.training.corpus import Texts

TICKETS = Path(__file__).parents[1] / "examples" / "tickets.csv"
SIZES = [("banking77", 8000), ("banking77", 400), ("trec6", 4000), ("sst5", 6000), ("ag_news", 4000)]
MAILS = 600
COST_OF_LOSING_MESSAGE, RIDGE = 3.0, 2e-4


def loss_on(known: list[str], held_out: list[str], pieces: list[str]):
    """The loss as a function of the weights, for a model that knows the pairs of two `known` texts."""
    tokenizer, rows = Tokenizer([*pieces, *learn_vocabulary(known, min_count=20)]), np.arange(len(known))
    corpus = Texts([known]).tokenized(tokenizer)
    ids = corpus.padded(rows)
    own = [np.unique(pairs[row > 0]) for pairs, row in zip(adjacent_pairs(ids), ids, strict=True)]
    keys, counts = np.unique(np.concatenate(own), return_counts=True)
    layer = Boilerplate(tokenizer, keys[counts > 1], text_statistics(corpus, rows, keys[counts > 1]))

    generator = random.Random(0)
    mails = [for_tuning(held_out[row % len(held_out)], generator) for row in range(MAILS)]
    parts, is_message = zip(*(part for mail in mails for part in mail), strict=True)
    blocks, _ = layer.blocks(as_strings(parts))
    first_parts = np.cumsum([0, *map(len, mails)])
    inputs = layer.inputs(blocks._replace(splits=tf.gather(blocks.splits, first_parts)))
    grid = inputs["grid"].numpy()
    targets = np.pad(np.repeat(is_message, blocks.counts()), (1, 0))[grid].astype("f")
    costs = np.pad(np.sqrt(inputs["lengths"]), (1, 0))[grid] * np.where(targets, COST_OF_LOSING_MESSAGE, 1)
    costs = costs * (grid[:, 1:2] > 0)  # A lone block always stays.

    def loss(weights: dict) -> tf.Tensor:
        layer.settings = dataclasses.replace(layer.settings, weights=weights)
        errors = tf.nn.sigmoid_cross_entropy_with_logits(
            targets, layer.log_odds(**inputs, by_sentence=np.zeros(MAILS, bool))
        )
        return tf.reduce_sum(errors * (costs / costs.sum()).astype("f"))

    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with NAME/train.csv.gz for each data set")
    parser.add_argument("model", help="any default model, for its pretrained word pieces")
    args = parser.parse_args()
    from keras_mvn import TextClassifier

    pieces = TextClassifier.load(args.model).keras_model.tokenizer.get_vocabulary()
    tickets = pd.read_csv(TICKETS).text.tolist()
    losses = [loss_on(tickets[:290], tickets[290:], pieces), loss_on(tickets[70:], tickets[:70], pieces)]
    for name, size in SIZES:
        texts = pd.read_csv(args.data / name / "train.csv.gz").text.sample(size + MAILS, random_state=0).tolist()
        losses.append(loss_on(texts[:size], texts[size:], pieces))

    @tf.function
    def with_gradient(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        weights = dict(zip(WEIGHTS, tf.unstack(values), strict=True))
        total = tf.reduce_mean([loss(weights) for loss in losses]) + RIDGE * tf.reduce_sum(values**2)
        return total, tf.gradients(total, values)[0]

    def objective(values: np.ndarray) -> list[np.ndarray]:
        return [np.float64(part) for part in with_gradient(tf.constant(values, tf.float32))]

    fitted = minimize(objective, np.zeros(len(WEIGHTS)), jac=True, method="L-BFGS-B")
    print(f"Loss {fitted.fun:.4f}", dict(zip(WEIGHTS, fitted.x.round(1).tolist(), strict=True)))


if __name__ == "__main__":
    main()
