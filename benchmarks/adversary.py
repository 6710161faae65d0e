"""Trains a multi-binary network with and without its adversary, and measures on held-out rows what that changes."""

import argparse
from itertools import combinations

import numpy as np
import pandas as pd
import tensorflow as tf
from measuring import print_table

from keras_mvn import TextClassifier

RUNS = {
    "No adversary (λ = 0, δ = 0)": {"reversal": 0, "delta": 0},
    "Reversed gradient stops at the shared attention": {"reversal_reaches_encoders": False},
    "Reversed gradient reaches the encoders": {"reversal_reaches_encoders": True},
}


def unlikeness(patterns: np.ndarray) -> np.ndarray:
    """For each text, the mean total-variation distance between two classes' attention patterns, from 0 to 1."""
    return np.mean([np.abs(one - other).sum(axis=1) / 2 for one, other in combinations(patterns.swapaxes(0, 1), 2)], 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="amb", choices=["amb", "amvn"])
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--held-out", type=int, default=1000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--width", type=int, default=32, help="Of the LSTMs and context vectors.")
    parser.add_argument("--max-sentences", type=int, default=10)
    args = parser.parse_args()
    table = pd.read_csv(args.data, dtype=str, keep_default_na=False).sample(args.rows + args.held_out, random_state=0)
    training, held = table[: args.rows], table[args.rows :]
    sizes = {"embedding_dim": 4 * args.width, "lstm_dim": args.width, "context_dim": args.width}
    shared = {"model": args.model, "epochs": args.epochs, "max_sentences": args.max_sentences, **sizes}

    rows = []
    for name, settings in RUNS.items():
        classifier = TextClassifier(**shared, **settings, ngrams=False, validation_share=0)
        model = classifier.fit(training.text, training.label).keras_model
        ids, labels = model.tokenizer(tf.constant(held.text)), np.searchsorted(classifier.classes_, held.label)
        model.network.compile(metrics=["accuracy"])
        logs = model.network.evaluate(ids, labels, verbose=0, return_dict=True)
        batches = [model.network.attention(ids[start : start + 100]) for start in range(0, len(ids), 100)]
        distances = {
            f"Distance, {kind.replace('_', '-')}": np.concatenate(
                [unlikeness(np.array(b[kind])) for b in batches]
            ).mean()
            for kind in ("class_specific", "adversarial")
        }
        shown = {key: logs[key] for key in ("accuracy", "class_loss", "discriminator_accuracy", "orthogonality_loss")}
        rows.append({"Run": name, **{key: f"{value:.3f}" for key, value in (shown | distances).items()}})
    print_table("adversary", rows)


if __name__ == "__main__":
    main()
