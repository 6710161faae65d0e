"""Scores a model on test texts inside HTML, greetings, footers and replies. Prints a table for each effort."""

import argparse

import pandas as pd
from labelled import read_labelled, sample
from measuring import print_table
from wrappings import TESTED

from keras_mvn import TextClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a CSV file with the columns text and label")
    parser.add_argument("--efforts", nargs="+", default=["fast", "auto"])
    parser.add_argument("--precision", type=float, default=0.95)
    parser.add_argument("--rows", type=int, help="score a random sample of this many")
    args = parser.parse_args()
    classifier, table = TextClassifier.load(args.model), sample(read_labelled(args.data), args.rows)

    def scores(name: str, effort: str) -> dict:
        texts = list(map(TESTED[name], table.text))
        right = classifier.predict(texts, effort=effort) == table.label.to_numpy()
        answered = pd.notna(classifier.predict(texts, effort=effort, precision=args.precision))
        return {
            "Wrapping": name,
            "Accuracy": f"{right.mean():.1%}",
            f"Answered at {args.precision:.0%}": f"{answered.mean():.1%}",
            "Right among those": f"{right[answered].mean():.1%}" if answered.any() else "-",
        }

    for effort in args.efforts:
        print_table(f"Effort {effort}", [scores(name, effort) for name in TESTED])


if __name__ == "__main__":
    main()
