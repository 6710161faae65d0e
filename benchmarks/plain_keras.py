"""Times `mvn` or `amb` as one would first write it in Keras, in each turn. It is the baseline of the training ratios.

Each view or class has stock layers of its own, the optimiser's step is dense, and all texts are padded to one size.
This `amb` has no adversarial branch, which favours it.
"""

import argparse
import re
from functools import partial

import keras
import numpy as np
from keras import layers, ops
from labelled import read_labelled, sample
from turns import answer_turns, texts_per_second

MOST_WORDS = 30_000
WIDTH, VIEWS, WINDOWS = 100, 8, (2, 3, 4, 5)
SENTENCES, SENTENCE_WORDS = 20, 40
UNCUT_SHARE = 0.99
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


def dense(width: int = WIDTH) -> layers.Layer:
    return layers.Dense(width, activation="tanh")


def attention(steps, present):
    scores = layers.Dense(1, use_bias=False)(dense()(steps))
    return ops.sum(steps * ops.softmax(ops.where(ops.expand_dims(present, -1), scores, -1e9), axis=1), axis=1)


def multi_view(ids, words: int, classes: int, convolutions: bool):
    steps, present = dense()(layers.Embedding(words, 300)(ids)), ops.not_equal(ids, 0)
    if convolutions:
        maps = (layers.Conv1D(WIDTH, window, activation="tanh")(steps) for window in WINDOWS)
        steps = ops.concatenate([steps, *(ops.max(each, axis=1, keepdims=True) for each in maps)], axis=1)
        present = ops.pad(present, [[0, 0], [0, len(WINDOWS)]], constant_values=True)
    views = []
    for place in range(VIEWS):
        selection, stands_alone = attention(steps, present), place in (0, VIEWS - 1)
        views.append(selection if stands_alone else dense()(ops.concatenate([*views, selection], axis=1)))
    return layers.Dense(classes)(layers.Dropout(0.2)(dense(2 * WIDTH)(ops.concatenate(views, axis=1))))


def multi_binary(ids, words: int, classes: int):
    def read(steps, present):
        return attention(layers.Bidirectional(layers.LSTM(WIDTH, return_sequences=True))(steps, mask=present), present)

    each_sentence = ops.reshape(ids, (-1, SENTENCE_WORDS))
    vectors, has_word = layers.Embedding(words, 200)(each_sentence), ops.not_equal(each_sentence, 0)
    has_sentence = ops.any(ops.not_equal(ids, 0), axis=2)
    sentences = (ops.reshape(read(vectors, has_word), (-1, SENTENCES, 2 * WIDTH)) for _ in range(classes))
    return ops.concatenate([layers.Dense(1, use_bias=False)(read(each, has_sentence)) for each in sentences], axis=1)


def first_sentences(text: str) -> list[str]:
    found = SENTENCE_END.split(text)[:SENTENCES]
    return found + [""] * (SENTENCES - len(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["mvn", "amb"])
    parser.add_argument("data")
    parser.add_argument("--conv", action="store_true")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=125)
    parser.add_argument("--predict", action="store_true", help="Also time prediction.")
    args = parser.parse_args()

    table, by_sentence = sample(read_labelled(args.data)), args.network == "amb"
    classes, labels = np.unique(table.label, return_inverse=True)
    length = SENTENCE_WORDS if by_sentence else int(table.text.str.split().str.len().quantile(UNCUT_SHARE))
    shape = (SENTENCES, length) if by_sentence else (length,)
    vectorizer = layers.TextVectorization(MOST_WORDS, output_sequence_length=length)
    vectorizer.adapt(table.text.tolist(), batch_size=4096)

    def to_ids(texts: list[str]) -> np.ndarray:
        pieces = [sentence for text in texts for sentence in first_sentences(text)] if by_sentence else texts
        return vectorizer(pieces).numpy().reshape(len(texts), *shape)

    inputs = keras.Input(shape, dtype="int32")
    network = multi_binary if by_sentence else partial(multi_view, convolutions=args.conv)
    model = keras.Model(inputs, network(inputs, vectorizer.vocabulary_size(), len(classes)))
    model.compile("rmsprop", keras.losses.SparseCategoricalCrossentropy(from_logits=True))

    texts = table.text.tolist()[: args.batch * args.steps]
    ids = to_ids(texts)
    jobs = {"train": lambda rows: model.fit(ids[:rows], labels[:rows], batch_size=args.batch, verbose=0)}
    if args.predict:
        jobs["predict"] = lambda rows: model.predict(to_ids(texts[:rows]), args.batch, verbose=0)
    for job in jobs.values():
        job(2 * args.batch)  # Traces the graph.
    rows = len(texts) // args.batch * args.batch  # A shorter last batch would be traced again.
    answer_turns(lambda: {name: texts_per_second(partial(job, rows), rows) for name, job in jobs.items()})


if __name__ == "__main__":
    main()
