"""Trains a network with Keras's own `compile` and `fit`, on a CSV file with `text` and `label` columns.

    python trainers/keras_fit.py examples/tickets.csv tickets-keras.keras

The result takes strings. Load it with `keras.saving.load_model` after `import keras_mvn.models`.
"""

import argparse

import keras
import pandas as pd
import tensorflow as tf

from keras_mvn.layers.common import Tensor
from keras_mvn.models import NETWORKS, TextModel
from keras_mvn.text import Tokenizer, learn_vocabulary
from keras_mvn.training.optimizers import SparseAdam


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", help="A CSV file with text and label columns.")
    parser.add_argument("output", help="The .keras file to write.")
    parser.add_argument("--model", choices=NETWORKS, default="mvn")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=32, help="Texts in a step, over all replicas.")
    return parser.parse_args()


def train(arguments: argparse.Namespace, strategy: tf.distribute.Strategy) -> TextModel:
    keras.utils.set_random_seed(0)  # Workers must shuffle alike, since each takes its shard of the same batch.
    table = pd.read_csv(arguments.data, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
    table["label"], classes = pd.factorize(table["label"], sort=True)
    print("Classes:", list(classes))
    validation, training = table[: len(table) // 10], table[len(table) // 10 :]
    network_class = NETWORKS[arguments.model]
    tokenizer = Tokenizer(learn_vocabulary(training["text"].tolist()), sentences=network_class.reads_sentences)

    def batches(rows: pd.DataFrame, shuffle: bool) -> tf.data.Dataset:
        def tokenize(texts: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            return tokenizer(texts), labels

        dataset = tf.data.Dataset.from_tensor_slices((rows["text"].tolist(), rows["label"].tolist()))
        dataset = dataset.shuffle(len(rows), seed=0) if shuffle else dataset
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        return dataset.batch(arguments.batch_size).map(tokenize).prefetch(tf.data.AUTOTUNE).with_options(options)

    with strategy.scope():
        network = network_class(tokenizer.vocabulary_size, len(classes))
        # Batches differ in length, and XLA would compile each anew.
        network.compile(SparseAdam(0.003), metrics=["accuracy"], jit_compile=False)
    network.fit(
        batches(training, shuffle=True),
        validation_data=batches(validation, shuffle=False),
        epochs=arguments.epochs,
        callbacks=[keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True)],
        shuffle=False,
        verbose=2,
    )

    # A copy outside the strategy has no optimiser, and can be saved or called by one worker alone.
    finished = network_class.from_config(network.get_config())
    finished.set_weights(network.get_weights())
    return TextModel(tokenizer, finished)


if __name__ == "__main__":
    arguments = parse_arguments()
    train(arguments, tf.distribute.get_strategy()).save(arguments.output)
