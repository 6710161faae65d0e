"""Compares a model's two tokenisers on one thread: their ids, and their CPU time. Prints a JSON line for each file."""

import argparse
import functools
import json
import time
import timeit
from collections.abc import Callable

import numpy as np
import tensorflow as tf
import tokenizers
from labelled import read_labelled

from keras_mvn import TextClassifier
from keras_mvn.runtime.tokenizer import PortableTokenizer
from keras_mvn.text.normalization import as_strings


def seconds(function: Callable, argument: object, number: int = 1) -> float:
    call = functools.partial(function, argument)
    return min(timeit.repeat(call, timer=time.process_time, number=number, repeat=5)) / number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", nargs="+")
    args = parser.parse_args()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tokenizers.set_max_threads(1)

    layer = TextClassifier.load(args.model).keras_model.tokenizer
    definition = layer.portable()
    twin = PortableTokenizer(definition)
    traced = tf.function(layer.tokenize, [tf.TensorSpec([None], tf.string)], autograph=False)
    one_text = seconds(twin.encode, ["My card has still not arrived."], 1000)
    print(json.dumps({"load_ms": 1e3 * seconds(PortableTokenizer, definition), "one_text_us": 1e6 * one_text}))
    for path in args.data:
        texts = read_labelled(path).text.tolist()
        strings, found = as_strings(texts), twin.encode(texts)
        rows = zip(traced(strings)[0].to_list(), np.split(found.ids, np.cumsum(found.lengths)[:-1]), strict=True)
        result = {
            "data": path,
            "texts_with_unequal_ids": sum(row != other.tolist() for row, other in rows),
            "tensorflow_texts_per_second": round(len(texts) / seconds(traced, strings)),
            "tokenizers_texts_per_second": round(len(texts) / seconds(twin.encode, texts)),
        }
        print(json.dumps(result))


if __name__ == "__main__":
    main()
