"""Times `TextClassifier.predict` from raw strings at some efforts, in each turn."""

import argparse
import logging
import statistics
import timeit
from functools import partial

from turns import answer_turns, keep_to_cores, texts_per_second

SHORT_TEXT = "My card has still not arrived."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--efforts", nargs="+", default=["fast", "auto", "full"])
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_args()
    keep_to_cores(args.cores)  # Before the libraries count the cores.
    from labelled import read_labelled

    from keras_mvn import TextClassifier

    logging.getLogger("keras_mvn").setLevel(logging.ERROR)
    classifier, texts = TextClassifier.load(args.model), read_labelled(args.data).text.tolist()
    for effort in args.efforts:
        classifier.predict(texts[:100], effort=effort)  # Loads the stages.

    def timings() -> dict[str, float]:
        found = {}
        for effort in args.efforts:
            found[effort] = texts_per_second(partial(classifier.predict, texts, effort=effort), len(texts))
            alone = timeit.repeat(partial(classifier.predict, [SHORT_TEXT], effort=effort), number=1, repeat=50)
            found[f"{effort}_one_text_ms"] = 1000 * statistics.median(alone)
        return found

    answer_turns(timings, texts=len(texts))


if __name__ == "__main__":
    main()
