"""Times a training epoch at the sizes of plain_keras.py, and then prediction from raw strings, in each turn.

As there, training leaves out tokenising and tracing. Weight averaging and any adversarial branch are included.
"""

import argparse
from dataclasses import replace

import numpy as np
from measuring import peak_bytes
from turns import answer_turns, texts_per_second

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
    parser.add_argument("--predict", action="store_true", help="Also time prediction.")
    args = parser.parse_args()

    sizes = {} if args.default_sizes else SENTENCE_SIZES if args.network == "amb" else VIEW_SIZES
    chosen = {"model": args.network, "convolutions": args.conv, "batch_size": args.batch, "vectors": "none"}
    settings = {**sizes, **chosen, "ngrams": False, "epochs": 1, "progress": False}
    job = prepare(read_examples(args.data), None, make_settings(settings))
    rows = np.sort(np.random.default_rng(0).permutation(job.rows.training)[: args.batch * args.steps])
    result = run(replace(job, rows=replace(job.rows, training=rows)))  # This first epoch traces the graph.
    jobs = {"train": lambda: result.branches[-1].refit(rows)}
    if args.predict:
        classifier, texts = TextClassifier(**settings).adopt(result.trained), job.rows.texts.at(rows)
        classifier.predict(texts[:100])  # Builds the graphs.
        jobs["predict"] = lambda: classifier.predict(texts)

    def timings() -> dict[str, float]:
        speeds = {name: texts_per_second(timed, len(rows)) for name, timed in jobs.items()}
        return speeds | {"gigabytes": peak_bytes() / 1e9}

    answer_turns(timings)


if __name__ == "__main__":
    main()
