"""Times `TextClassifier.predict` from raw strings, as `peers.py` times its peers. Prints one JSON line."""

import argparse
import json
import logging
import os
import statistics
import timeit

import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--effort", choices=["fast", "auto", "full"])
    parser.add_argument("--one-thread", action="store_true", help="Keep the whole process to one core. Needs Linux.")
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    if args.one_thread:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    from keras_mvn import TextClassifier

    logging.getLogger("keras_mvn").setLevel(logging.ERROR)
    classifier = TextClassifier.load(args.model)
    table = pd.read_csv(args.data, dtype=str, keep_default_na=False, nrows=args.rows)
    texts = table.text.tolist()
    details = classifier.predict_details(texts, effort=args.effort)  # This also loads the graphs.

    def seconds(batch: list[str], repeat: int) -> list[float]:
        return timeit.repeat(lambda: classifier.predict(batch, effort=args.effort), number=1, repeat=repeat)

    results = {
        "texts_per_second": len(texts) / min(seconds(texts, 3)),
        "one_text_ms": 1000 * statistics.median(seconds(["My card has still not arrived."], 500)),
        "accuracy": 100 * (table.label == details["prediction"].astype(str)).mean(),
        "passed_on": (details["stage"] == "encoder").mean(),
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
