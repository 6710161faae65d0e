"""Times training epochs at the sizes of `plain_keras.py`, and then prediction from raw strings. Prints one JSON line.

As there, training leaves out tokenising and tracing. Weight averaging and any adversarial branch are included.
"""

import argparse
import json
import time
import timeit

import numpy as np
from keras_mvn.training.devices import choose_devices
from keras_mvn.training.trainer import Trainer

from keras_mvn import read_examples
from keras_mvn.config import make_settings
from keras_mvn.export.graph.serving_graph import TextModelGraph
from keras_mvn.models import TextModel
from keras_mvn.training.preparation import prepare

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
    examples = read_examples(args.data)
    data, settings = prepare(examples, None, make_settings({**sizes, **chosen, "ngrams": False}))
    rows = np.random.default_rng(0).permutation(data.training_rows)[: args.batch * args.steps]
    trainer, seconds = Trainer(data, settings, choose_devices(settings)), []
    for epoch in range(3):  # The first traces the graph.
        start = time.perf_counter()
        trainer.run_epochs(rows, lambda epoch=epoch: trainer.state.epoch > epoch)
        seconds.append(time.perf_counter() - start)

    graph = TextModelGraph(TextModel(data.tokenizer, trainer.fitter.finished(trainer.state.average)))
    every_text = [text for chunk in examples.chunks() for text in chunk.texts]
    texts = [every_text[row] for row in rows]
    predicting = min(timeit.repeat(lambda: graph.probabilities(texts), number=1, repeat=3))
    speeds = {"texts_per_second": len(rows) / min(seconds), "predicted_per_second": len(rows) / predicting}
    print(json.dumps(speeds))


if __name__ == "__main__":
    main()
