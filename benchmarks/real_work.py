"""Measures calibration, abstention, explanations, the audit, continued training and several labels a text."""

import json
import time
import timeit
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from labelled import sample
from measuring import HERE, print_tables
from sets import files, trained
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from keras_mvn import TextClassifier, read_examples

SETS = ["banking77", "ag_news", "newsgroups20"]
EXPLAINED_TEXTS = {"fast": 2000, "auto": 200}
CHARACTERS_A_TEXT = 150  # Where texts are longer than this, fewer are explained.


def confidence(bench, options):
    for name in options.sets:
        model, test = trained(bench, name)[0], files(bench, name)[1]
        scores = bench.command(f"{model.stem}.precision", "evaluate", model, test, "--json", "--precision", 0.95)
        yield {
            "Data": name,
            "Accuracy": f"{scores['accuracy']:.1%}",
            "Validation accuracy": f"{TextClassifier.load(model).report_.validation_accuracy:.1%}",
            "Calibration error": f"{scores['calibration_error']:.3f}",
            "Precision when asked for 95%": f"{scores['answered']['precision']:.1%}",
            "Coverage": f"{scores['answered']['coverage']:.1%}",
        }


def unknown_texts(bench, options):
    """The share of each kind of text that a banking77 model gives no label."""
    table, test = bench.table("banking77", "train"), bench.table("banking77", "test")
    kept = np.unique(table.label)[::2]
    table[table.label.isin(kept)].to_csv(bench.work / "half.csv", index=False)
    half = TextClassifier.load(bench.train("half", bench.work / "half.csv")[0])
    whole, is_own = TextClassifier.load(trained(bench, "banking77")[0]), test.label.isin(kept)
    cases = {
        "Its own": (whole, test.text, {"precision": 0.95}),
        **{n: (whole, bench.table(n, "test").text[:1000], {"precision": 0.95}) for n in ("trec6", "sst5", "ag_news")},
        "Half of the classes: its own": (half, test.text[is_own], {"reject_unknown": True}),
        "Half of the classes: the others": (half, test.text[~is_own], {"reject_unknown": True}),
    }
    for title, (classifier, texts, how) in cases.items():
        answers = {effort: classifier.predict(texts, effort=effort, **how) for effort in ("fast", "auto")}
        yield {"Texts": title, **{f"`{effort}`": f"{pd.isna(given).mean():.1%}" for effort, given in answers.items()}}
    details = {effort: half.predict_details(test.text, effort=effort) for effort in ("fast", "auto")}
    for title, column, sign in (("the unknown score", "unknown", 1), ("confidence", "confidence", -1)):
        row = {"Texts": f"The others, with {title} cut where it keeps 95% of its own"}
        for effort, found in details.items():
            doubt = sign * found[column]
            row[f"`{effort}`"] = f"{np.mean(doubt[~is_own] > np.quantile(doubt[is_own], 0.95)):.1%}"
        yield row


def explanations(bench, options):
    def measure(name, effort):
        classifier = TextClassifier.load(trained(bench, name)[0]).set_params(effort=effort)
        texts, random = sample(bench.table(name, "test"), EXPLAINED_TEXTS[effort]).text, np.random.default_rng(0)
        texts = texts[texts.str.len().cumsum() < CHARACTERS_A_TEXT * EXPLAINED_TEXTS[effort]].tolist()
        found = classifier.explain(texts)
        seconds = min(timeit.repeat(lambda: classifier.explain(texts), number=1, repeat=2))
        places = np.searchsorted(classifier.classes_, [each.label for each in found])

        def fall(ranking):
            shorter = []
            for each in found:
                characters = list(each.text)
                for place in np.argsort(ranking(each))[::-1][: max(round(len(each.words) / 5), 1)]:
                    word = each.words[place]
                    characters[word.start : word.end] = " " * len(word.text)
                shorter.append("".join(characters))
            after = classifier.predict_proba(shorter)[np.arange(len(found)), places]
            return float(np.mean([each.probability for each in found] - after))

        rankings = {
            "scores": lambda each: [word.score for word in each.words],
            "attention": lambda each: np.sum(list(each.attention.values()), axis=0),
            "random": lambda each: random.random(len(each.words)),
        }
        return {"falls": {way: fall(ranking) for way, ranking in rankings.items()}, "speed": len(texts) / seconds}

    for name, effort in product(options.sets, EXPLAINED_TEXTS):
        found = bench.remember(f"{name}.explanations.{effort}", partial(measure, name, effort))
        falls = found["falls"]
        yield {
            "Data": name,
            "Effort": f"`{effort}`",
            **{f"By {way}": f"{fall:.3f}" for way, fall in falls.items()},
            "Scores against random": f"{falls['scores'] / falls['random']:.1f}x",
            "Texts a second": f"{found['speed']:,.0f}",
        }


def audit(bench, options):
    table, random = bench.table("banking77", "train"), np.random.default_rng(0)
    changed, classes = random.choice(len(table), len(table) // 20, replace=False), np.unique(table.label)
    moved = np.searchsorted(classes, table.label[changed]) + random.integers(1, len(classes), len(changed))
    table.loc[changed, "label"] = classes[moved % len(classes)]
    table.to_csv(bench.work / "noisy.csv", index=False)
    arguments = bench.work / "noisy.csv", "-o", bench.work / "suspects.csv", "--set", "cache=false"
    costs = bench.command("audit", "audit", *arguments)
    found = np.isin(pd.read_csv(bench.work / "suspects.csv").row[:500] - 2, changed).mean()
    yield {"Changed rows among the top 500": f"{found:.1%}", "`audit`, s": f"{costs['seconds']:.0f}"}


def new_classes(bench, options):
    table, test = bench.table("banking77", "train"), bench.table("banking77", "test")
    added = np.random.default_rng(0).choice(np.unique(table.label), 7, replace=False)
    is_new = table.label.isin(added)
    table[~is_new].to_csv(bench.work / "old.csv", index=False)
    earlier = bench.train("seventy", bench.work / "old.csv")[0]

    def measure(rows, start):
        # With the cache, each run would be spared the embeddings of the one before.
        classifier = (TextClassifier.load(start) if start else TextClassifier()).set_params(cache=False)
        started = time.perf_counter()
        (classifier.fit_more if start else classifier.fit)(rows.text, rows.label)
        seconds, right = time.perf_counter() - started, classifier.predict(test.text) == test.label
        parts = {"All": right, "The 70": right[~test.label.isin(added)], "The 7": right[test.label.isin(added)]}
        parts["Right at a precision of 0.95"] = right[pd.notna(classifier.predict(test.text, precision=0.95))]
        return {**{title: round(100 * part.mean(), 1) for title, part in parts.items()}, "Seconds": round(seconds, 1)}

    runs = {
        "Afresh": (table, None),
        "Continued, all rows": (table, earlier),
        "Continued, new rows only": (table[is_new], earlier),
    }
    for number, (title, run) in enumerate(runs.items()):
        yield {"Run": title, **bench.remember(f"new_classes.{number}", lambda run=run: measure(*run))}


def several_labels(bench, options):
    examples = read_examples(bench.data / "as_saved" / "cooking_fasttext.txt")
    rows = [
        (t, examples.classes[list(p)].tolist())
        for c in examples.chunks()
        for t, p in zip(c.texts, c.labels, strict=True)
    ]
    binarize, results = MultiLabelBinarizer().fit([examples.classes]).transform, []
    for seed in range(options.seeds):
        parts = np.split(np.random.default_rng(seed).permutation(len(rows)), [len(rows) // 5])
        test, training = (list(zip(*(rows[row] for row in part), strict=True)) for part in parts)
        split = bench.work / f"cooking.{seed}.split"
        split.write_text(json.dumps({"training": training, "test": test[0]}))

        def ours(training=training, test=test, seed=seed):
            classifier = TextClassifier(seed=seed).fit(*training)
            likeliest = classifier.classes_[classifier.predict_proba(test[0]).argmax(axis=1)]
            return {"name": "keras-mvn", "sets": classifier.predict(test[0]).tolist(), "likeliest": likeliest.tolist()}

        # fastText leaves part of its table uninitialised, and this makes the allocator fill it with zeros.
        python = "env", "MALLOC_PERTURB_=255", bench.python_for_peers()
        peers = bench.measure(f"cooking.{seed}.peers", *python, HERE / "several_labels_peers.py", split)["lines"]
        for found in (bench.remember(f"cooking.{seed}", ours), *peers):
            right = np.mean([label in labels for label, labels in zip(found["likeliest"], test[1], strict=True)])
            micro = f1_score(binarize(test[1]), binarize(found["sets"]), average="micro")
            results.append({"Model": found["name"], "Micro F1": 100 * micro, "Likeliest label right": 100 * right})
    yield from pd.DataFrame(results).groupby("Model", sort=False).mean().round(1).reset_index().to_dict("records")


if __name__ == "__main__":
    tables = confidence, unknown_texts, explanations, audit, new_classes, several_labels
    print_tables(__doc__, tables, sets=SETS, seeds=2)
