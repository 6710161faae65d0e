"""Measures the frozen encoder's int8 arithmetic against float32, its speed in TensorFlow, and training from names."""

import time

import numpy as np
import tensorflow as tf
from labelled import sample
from measuring import print_tables

from keras_mvn import TextClassifier
from keras_mvn.config import DEFAULT_VECTORS
from keras_mvn.export.graph.grouping import TRANSFORMER_GROUPS
from keras_mvn.runtime.batching import padded_groups
from keras_mvn.training.branches.embeddings import Embedder
from keras_mvn.training.branches.encoder_choice import choose_encoder
from keras_mvn.training.branches.linear_head import fit_head


def in_tensorflow(embedder, texts):
    """The Keras layer's embeddings, and its texts for each second of processor time."""
    encode = tf.function(embedder.encoder).get_concrete_function(tf.TensorSpec([None, None], tf.int32))
    ids = embedder.tokenizer.tokenize(tf.constant(texts))[0]
    groups = list(padded_groups(ids.values.numpy(), ids.row_lengths().numpy(), TRANSFORMER_GROUPS))
    vectors = np.empty((len(texts), embedder.encoder.width), np.float32)
    encode(groups[0][1])
    started = time.process_time()
    for rows, padded in groups:
        vectors[rows] = encode(padded)
    return vectors, len(texts) / (time.process_time() - started)


def int8_against_float(bench, options):
    """The head alone, which is more sensitive than its blend with the fast stage."""
    for name in options.sets:
        train = sample(bench.table(name, "train"), options.most_rows)
        test = sample(bench.table(name, "test"), options.most_test_rows)
        classes, labels = np.unique(train.label, return_inverse=True)
        embedder = Embedder(choose_encoder(list(train.text[:1000]), len(classes), len(train)))
        head = fit_head(
            embedder.embed(list(train.text)), labels, len(classes), layers=len(embedder.encoder.pooled_layers)
        )
        int8, floats = (
            classes[head.logits(vectors).argmax(axis=1)]
            for vectors in (embedder.embed(list(test.text)), in_tensorflow(embedder, list(test.text))[0])
        )
        found = {"Same label": int8 == floats, "Accuracy, int8": int8 == test.label, "float32": floats == test.label}
        yield {"Data": name, **{title: f"{100 * np.mean(right):.1f}" for title, right in found.items()}}


def minilm_in_tensorflow(bench, options):
    """Run it with TF_NUM_INTRAOP_THREADS=1."""
    texts = list(bench.table("banking77", "test").text)
    yield {"Texts a second": f"{in_tensorflow(Embedder(DEFAULT_VECTORS), texts)[1]:,.0f}"}


def from_names(bench, options):
    for name in options.named_sets:
        train, test = bench.table(name, "train"), bench.table(name, "test")
        row = {"Data": name}
        for title, unlabelled in (("Names alone", None), ("With unlabelled texts", train.text)):
            classifier = TextClassifier().fit(label_names=sorted(set(train.label)), unlabelled=unlabelled)
            row[title] = f"{100 * classifier.score(test.text, test.label):.1f}"
        yield row


if __name__ == "__main__":
    print_tables(
        __doc__,
        (int8_against_float, minilm_in_tensorflow, from_names),
        sets=["banking77", "trec6", "sst5"],
        named_sets=["banking77", "ag_news", "trec6"],
        most_rows=10_000,
        most_test_rows=5000,
    )
