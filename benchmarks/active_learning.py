"""Accuracy against the number of labelled rows, when `suggest` picks them and when they are drawn at random.

A set's training texts are the inbox, and its labels stand in for the person who fills in the sheets. Every model is
given the labels' names too, and the first has nothing else.
"""

from labelled import read_labelled
from measuring import print_tables


def rounds(bench, options):
    for name in options.sets:
        yield from _curve(bench, name, options.rounds, options.rows)


def _curve(bench, name, rounds, rows):
    inbox, table = bench.data / name / "train.csv.gz", bench.table(name, "train")
    (names := bench.work / f"{name}.labels.txt").write_text("\n".join(sorted(set(table.label))))

    def train(title, *data):
        model = bench.work / f"{name}.{title}.keras"
        return model, bench.command(f"{model.stem}.train", "train", *data, "--labels", names, "-o", model)["seconds"]

    def row(title, model, seconds=""):
        accuracy = bench.accuracy(model, bench.data / name / "test.csv.gz")
        return {"Data": name, "Rows": title, "Accuracy": f"{accuracy:.1f}", "Seconds a round": seconds}

    (model, _), sheets = train("round-0"), []
    for number in range(1, rounds + 1):
        sheets.append(sheet := bench.work / f"{name}.sheet-{number}.csv")
        suggesting = bench.command(f"{model.stem}.suggest", "suggest", model, inbox, "-o", sheet, "--rows", rows)
        picked = read_labelled(sheet)
        picked.assign(label=picked.old_label).to_csv(sheet, index=False)
        model, seconds = train(f"round-{number}", *sheets)
        if number % 2 == 0 or number == rounds:
            yield row(f"{number * rows:,} suggested", model, f"{suggesting['seconds'] + seconds:.0f}")
    for count in (2 * rounds * rows, rounds * rows):
        table.sample(count, random_state=0).to_csv(drawn := bench.work / f"{name}.random-{count}.csv", index=False)
        yield row(f"{count:,} random", train(f"random-{count}", drawn)[0])


if __name__ == "__main__":
    print_tables(__doc__, [rounds], sets=["banking77", "trec6", "ag_news"], rounds=8, rows=100)
