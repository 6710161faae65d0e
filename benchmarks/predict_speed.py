"""Times `TextClassifier.predict` from raw strings, as `peers.py` times its peers. Prints one JSON line."""

import argparse
import json
import os
import statistics
import timeit

import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--one-thread", action="store_true")
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    if args.one_thread:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    from keras_mvn import TextClassifier

    classifier = TextClassifier.load(args.model)
    texts = pd.read_csv(args.data, dtype=str, keep_default_na=False, nrows=args.rows).text.tolist()
    classifier.predict(texts[:1])  # Traces the graph.
    bulk = min(timeit.repeat(lambda: classifier.predict(texts), number=1, repeat=3))
    single = timeit.repeat(lambda: classifier.predict(["My card has still not arrived."]), number=1, repeat=500)
    print(json.dumps({"texts_per_second": len(texts) / bulk, "one_text_ms": 1000 * statistics.median(single)}))


if __name__ == "__main__":
    main()
