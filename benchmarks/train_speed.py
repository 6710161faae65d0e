"""Times training epochs at the sizes of `plain_keras.py`, and then prediction from raw strings. Prints one JSON line.

As there, training leaves out tokenising and tracing. Weight averaging and any adversarial branch are included.
"""

import argparse
import json
import timeit
from dataclasses import replace

import numpy as np

from keras_mvn import TextClassifier, read_examples
from keras_mvn.config import make_settings
from keras_mvn.training.preparation import prepare
from keras_mvn.training.run import run

VIEW_SIZES = {"embedding_dim": 300, "views": 8, "view_dim": 100, "selector_dim": 100, "hidden_dim": 200}
SENTENCE_SIZES = {"embedding_dim": 200, "optimizer": "rmsprop", "learning_rate": 0.001, "tokens": "words"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=["mvn", "amvn", "amb"])
    parser.add_argument("data")
    parser.add_argument("--conv", action="store_true")
    parser.add_argument("--default-sizes", action="store_true")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--steps", type=int, default=125)
    args = parser.parse_args()

    sizes = {} if args.default_sizes else SENTENCE_SIZES if args.network == "amb" else VIEW_SIZES
    chosen = {"model": args.network, "convolutions": args.conv, "batch_size": args.batch, "vectors": "none"}
    settings = {**sizes, **chosen, "ngrams": False, "epochs": 1, "progress": False}
    job = prepare(read_examples(args.data), None, make_settings(settings))
    rows = np.sort(np.random.default_rng(0).permutation(job.rows.training)[: args.batch * args.steps])
    result = run(replace(job, rows=replace(job.rows, training=rows)))  # This first epoch traces the graph.
    training = min(timeit.repeat(lambda: result.branches[-1].refit(rows), number=1, repeat=2))

    classifier, texts = TextClassifier(**settings).adopt(result.trained), job.rows.texts.at(rows)
    predicting = min(timeit.repeat(lambda: classifier.predict(texts), number=1, repeat=3))
    speeds = {"texts_per_second": len(rows) / training, "predicted_per_second": len(rows) / predicting}
    print(json.dumps(speeds))


if __name__ == "__main__":
    main()
