"""Scores a trained model's network and n-gram branch, each without the other. Prints one JSON line."""

import argparse
import json

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_mvn import TextClassifier

TEXTS_AT_ONCE = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    args = parser.parse_args()
    classifier = TextClassifier.load(args.model)
    table = pd.read_csv(args.data, dtype=str, keep_default_na=False).sort_values("text", key=lambda t: t.str.len())
    model = classifier.keras_model

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def choices(texts: tf.Tensor) -> tf.Tensor:
        ids = model.tokenizer(texts)
        return tf.argmax([model.network(ids), model.ngrams(ids)], axis=2)

    batches = tf.data.Dataset.from_tensor_slices(table.text.tolist()).batch(TEXTS_AT_ONCE)
    predicted = classifier.classes_[np.hstack([choices(texts) for texts in batches])]
    network, ngrams = 100 * (predicted == table.label.to_numpy()).mean(axis=1)
    print(json.dumps({"network": network, "ngrams": ngrams}))


if __name__ == "__main__":
    main()
