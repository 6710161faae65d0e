"""Accuracy against the number of labelled rows, when `suggest` picks them and when they are drawn at random.

A set's training texts are the inbox, and its labels stand in for the person who fills in the sheets.
"""

import pandas as pd
from measuring import print_tables


def rounds(bench, options):
    """The real commands. The first sheet is drawn at random, as there is no model yet."""
    for name in options.sets:
        inbox, test = bench.data / name / "train.csv.gz", bench.data / name / "test.csv.gz"
        shuffled, sheets = bench.table(name, "train").sample(frac=1, random_state=0), []

        def trained(title, *data, name=name, test=test):
            model = bench.work / f"{name}.{title}.keras"
            seconds = bench.command(f"{model.stem}.train", "train", *data, "-o", model)["seconds"]
            return model, seconds, bench.accuracy(model, test)

        def drawn(rows, name=name, shuffled=shuffled):
            shuffled[:rows].to_csv(path := bench.work / f"{name}.random-{rows}.csv", index=False)
            return path

        sheets.append(drawn(options.rows))
        for number in range(1, options.rounds + 1):
            model, seconds, accuracy = trained(f"round-{number}", *sheets)
            sheet = bench.work / f"{name}.sheet-{number}.csv"
            arguments = "suggest", model, inbox, "-o", sheet, "--rows", options.rows
            seconds += bench.command(f"{model.stem}.suggest", *arguments)["seconds"]
            picked = pd.read_csv(sheet, dtype=str, keep_default_na=False)
            picked.assign(label=picked.old_label).to_csv(sheet, index=False)
            sheets.append(sheet)
            yield _row(name, "suggested", number * options.rows, accuracy, f"{seconds:.0f}")
        for rows in (options.rounds * options.rows, 2 * options.rounds * options.rows):
            yield _row(name, "random", rows, trained(f"random-{rows}", drawn(rows))[2], "")


def _row(name, how, rows, accuracy, seconds):
    return {"Data": name, "Rows": f"{rows:,} {how}", "Accuracy": f"{accuracy:.1f}", "Seconds a round": seconds}


if __name__ == "__main__":
    print_tables(__doc__, [rounds], sets=["banking77", "trec6", "ag_news"], rounds=8, rows=100)
