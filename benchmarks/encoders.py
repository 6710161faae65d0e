"""Measures pretrained encoders under the views, and the students distilled from them."""

import time

import pandas as pd
from measuring import print_tables

from keras_mvn import TextClassifier, distill
from keras_mvn.config import DEFAULT_VECTORS

SETS = ["trec6", "banking77", "sst5", "ag_news"]


def scored(bench, classifier, name):
    test = bench.table(name, "test")
    classifier.predict(test.text[:2])  # Loads the stages.
    started = time.perf_counter()
    accuracy = 100 * classifier.score(test.text, test.label)
    return {"accuracy": accuracy, "speed": len(test) / (time.perf_counter() - started)}


def training_rows(bench, name, per_class):
    table = bench.table(name, "train")
    return table.groupby("label").sample(per_class, random_state=0) if per_class else table


def teacher(bench, options, name, per_class=0, **settings):
    """The model's path, and its results."""
    settings |= {"epochs": options.teacher_epochs} if options.teacher_epochs else {}
    key = ".".join(map(str, ("teacher", name, per_class, options.encoder.replace("/", "-"), *settings.values())))
    path = bench.work / f"{key}.keras"

    def measure():
        rows, started = training_rows(bench, name, per_class), time.perf_counter()
        classifier = TextClassifier(encoder=options.encoder, mixed_precision=options.mixed_precision, **settings)
        classifier.fit(rows.text, rows.label).save(path)
        found = {"minutes": (time.perf_counter() - started) / 60, "validation": classifier.report_.validation_accuracy}
        return found | scored(bench, classifier, name)

    return path, bench.remember(key, measure)


def student(bench, options, name, per_class=0):
    path, taught_by = teacher(bench, options, name, per_class)
    rows, unlabelled, validation = training_rows(bench, name, per_class), None, None
    if per_class:
        unlabelled = bench.table(name, "train").drop(rows.index).text
        unlabelled = unlabelled.sample(min(len(unlabelled), options.most_unlabelled), random_state=0)
    elif name == "sst5":  # Phrases overlap, so held-out ones would not be new.
        phrases, dev = bench.table(name, "train_phrases"), bench.table(name, "dev")
        rows = pd.concat([rows, phrases.sample(min(len(phrases), options.most_phrases), random_state=0)])
        validation = dev.text, dev.label

    def distilled():
        how = {"unlabelled": unlabelled, "validation": validation, "cache": bench.work / "answers"}
        result = distill(TextClassifier.load(path), rows.text, rows.label, **how)
        return {"validation": result.accuracies, **scored(bench, result.student, name)}

    def undistilled():
        return scored(bench, TextClassifier(effort="fast").fit(rows.text, rows.label, validation=validation), name)

    found = bench.remember(f"student.{path.stem}.{len(rows)}.{0 if unlabelled is None else len(unlabelled)}", distilled)
    found["undistilled"] = bench.remember(f"undistilled.{name}.{len(rows)}", undistilled)["accuracy"]
    lead = taught_by["accuracy"] - found["undistilled"]
    return {
        "Data": name,
        "Teacher": f"{taught_by['accuracy']:.1f}",
        "Undistilled": f"{found['undistilled']:.1f}",
        "Student": f"{found['accuracy']:.1f}",
        "Lead recovered": f"{(found['accuracy'] - found['undistilled']) / lead:.0%}" if lead > 0 else "no lead",
        "Speed against the teacher": f"{found['speed'] / taught_by['speed']:.0f}x",
    }


def teachers(bench, options):
    for name in options.sets:
        found = teacher(bench, options, name)[1]
        yield {
            "Data": name,
            "Accuracy": f"{found['accuracy']:.1f}",
            "Training, min": f"{found['minutes']:.1f}",
            "Texts a second": f"{found['speed']:,.0f}",
        }


def second_round(bench, options):
    """What `train --from` adds to a teacher, on the same rows."""
    for name in options.sets:
        path, first = teacher(bench, options, name)

        def measure(path=path, name=name):
            rows = bench.table(name, "train")
            return scored(bench, TextClassifier.load(path).fit_more(rows.text, rows.label), name)

        second = bench.remember(f"{path.stem}.again", measure)
        yield {"Data": name, "First": f"{first['accuracy']:.1f}", "Second": f"{second['accuracy']:.1f}"}


def mean_pooling(bench, options):
    for name in options.sets:
        views, mean = (teacher(bench, options, name, **more)[1]["accuracy"] for more in ({}, {"pooling": "mean"}))
        yield {"Data": name, "Views": f"{views:.1f}", "Mean pooling": f"{mean:.1f}"}


def students(bench, options):
    return (student(bench, options, name) for name in options.sets)


def twenty_rows_a_class(bench, options):
    return (student(bench, options, name, 20) for name in options.sets if name in ("banking77", "ag_news"))


if __name__ == "__main__":
    defaults = {"sets": SETS, "encoder": DEFAULT_VECTORS, "mixed_precision": "off", "most_unlabelled": 12_000}
    print_tables(
        __doc__,
        (teachers, second_round, mean_pooling, students, twenty_rows_a_class),
        **defaults,
        most_phrases=60_000,
        teacher_epochs=0,  # The library chooses.
    )
