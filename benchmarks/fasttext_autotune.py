"""Prints the test accuracy of fastText's autotune. Runs in the peers' environment, for tuning_gain.py."""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

import fasttext
import pandas as pd
from sklearn.model_selection import train_test_split

VALIDATION_SHARE = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("peers", help="The peers.py whose tokenising to use.")
    parser.add_argument("seconds", type=int)
    parser.add_argument("threads", type=int)
    args = parser.parse_args()
    token = runpy.run_path(args.peers)["TOKEN"]
    rows, test = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in (args.training, args.test))
    numbers = {label: number for number, label in enumerate(sorted({*rows.label, *test.label}))}
    training, validation = train_test_split(rows, test_size=VALIDATION_SHARE, stratify=rows.label, random_state=0)

    with tempfile.TemporaryDirectory() as folder:

        def written(name: str, table: pd.DataFrame) -> str:
            spaced = (" ".join(token.findall(text.lower())) for text in table.text)
            lines = (f"__label__{numbers[label]} {text}\n" for label, text in zip(table.label, spaced, strict=True))
            Path(folder, name).write_text("".join(lines), encoding="utf-8")
            return str(Path(folder, name))

        common = {"thread": args.threads, "verbose": 0}
        search = {"autotuneValidationFile": written("validation", validation), "autotuneDuration": args.seconds}
        tuned = fasttext.train_supervised(written("training", training), **search, **common)
        # Like our search, it ends by training the winner on all rows.
        names = "lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket"
        chosen = {name: getattr(tuned.f.getArgs(), name) for name in names}
        del tuned
        model = fasttext.train_supervised(written("all", rows.sample(frac=1, random_state=0)), **chosen, **common)
        scored, precision, _ = model.test(written("test", test))
    print(json.dumps({"accuracy": 100 * precision * scored / len(test), **chosen}))


if __name__ == "__main__":
    main()
