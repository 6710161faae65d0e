"""Regenerates the two papers' tables and figures from the recipes in trainers/, and an ablation of the default."""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from adversary import unlikeness
from matplotlib.figure import Figure
from measuring import HERE, print_tables

from keras_mvn import TextClassifier
from keras_mvn.config import read_settings_file

DOCUMENT_MODELS = {
    "CNN": (34.1, {"model": "cnn"}),
    "HAN, mean": (47.8, {"model": "han", "pooling": "mean"}),
    "HAN, max": (48.2, {"model": "han", "pooling": "max"}),
    "HAN, attention": (49.4, {"model": "han"}),
    "MB": (50.8, {"model": "mb"}),
    "AMB": (51.9, {"model": "amb"}),
    "`mvn`": ("", {"model": "mvn"}),
    "`amvn`": ("", {"model": "amvn"}),
}
BEST_RECIPES = {
    "mvn_sst5_best": ("sst5", "train_phrases", 49.6),
    "mvn_sst5_conv_best": ("sst5", "train_phrases", 51.5),
    "mvn_ag_news_best": ("ag_news", "train", 92.51),
    "mvn_ag_news_conv_best": ("ag_news", "train", 92.87),
}
ADAM = "Adam at 0.001, with averaging"
DEPARTURES = {
    "None": {},
    "Weight averaging": {"averaging": 0.75},
    ADAM: {"optimizer": "adam", "learning_rate": 0.001, "averaging": 0.75},
}


def run(bench, recipe, name, split="train", rows=None, extras=None, **changes):
    """Trains and scores once. `extras` gives more results from the classifier, its training rows and the test rows."""

    def measure():
        training, test = bench.table(name, split), bench.table(name, "test")
        if rows:
            training, test = (part.sample(min(rows, len(part)), random_state=0) for part in (training, test))
        dev = bench.table(name, "dev") if (bench.data / name / "dev.csv.gz").exists() else None
        settings = read_settings_file(HERE.parent / "trainers" / f"{recipe}.toml") if recipe else {}
        classifier, started = TextClassifier(**settings | changes), time.perf_counter()
        classifier.fit(training.text, training.label, validation=None if dev is None else (dev.text, dev.label))
        seconds, predicted = time.perf_counter() - started, classifier.predict(test.text)
        found = {
            "accuracy": 100 * (predicted == test.label).mean(),
            "predicted": predicted.tolist(),
            "seconds": seconds,
        }
        return found | {"history": classifier.report_.history} | (extras(classifier, training, test) if extras else {})

    parts = recipe, name, split, rows, *(f"{key}={Path(str(value)).name}" for key, value in sorted(changes.items()))
    return bench.remember("paper." + ".".join(map(str, parts)), measure)


def spread(runs):
    scores = [each["accuracy"] for each in runs]
    return {"Ours": f"{np.mean(scores):.1f}", "Each seed": ", ".join(f"{score:.1f}" for score in scores)}


def save(figure, options, name):
    Path(options.figures).mkdir(exist_ok=True)
    figure.savefig(Path(options.figures, f"{name}.png"), dpi=80)


def heat_map(axes, values, **labels):
    axes.imshow(values, cmap="Blues", aspect="auto")
    axes.set(**labels)


def view_scores(classifier, training, test):
    return {"views": classifier.score_views((training.text, training.label), (test.text, test.label))}


def variant(bench, options, seeds, **changes):
    """Runs of the convolution recipe for Table 2 and Figures 2 and 3."""
    changes = {"views": 8, "links": "all", "epochs": options.variant_epochs, **changes}
    return [
        run(bench, "mvn_sst5_conv", "sst5", options.variant_split, None, view_scores, seed=s, **changes)
        for s in range(seeds)
    ]


def learning_rates(bench, options):
    for rate in (0.0005, 1.0):
        history = run(bench, "mvn_sst5", "sst5", epochs=4, learning_rate=rate)["history"]
        best = max(logs["val_accuracy"] for logs in history)
        yield {
            "Adadelta's rate": rate,
            "Last training loss": f"{history[-1]['loss']:.3f}",
            "Dev accuracy": f"{100 * best:.1f}",
        }


def mvn_table_1(bench, options):
    for recipe, published in (("mvn_sst5", 49.6), ("mvn_sst5_conv", 51.5)):
        for title in ("None", ADAM):
            changes = {"epochs": options.epochs, **DEPARTURES[title]}
            runs = [run(bench, recipe, "sst5", "train_phrases", seed=s, **changes) for s in range(options.long_seeds)]
            yield {"Recipe": recipe, "Change": title, "Published": published, **spread(runs)}


def best_recipes(bench, options):
    """Tables 1 and 3 with word vectors, each run stopping by itself."""
    for recipe in options.recipes:
        name, split, published = BEST_RECIPES[recipe]
        runs = [run(bench, recipe, name, split, seed=s, vectors=options.vectors) for s in range(options.long_seeds)]
        epochs = ", ".join(str(len(each["history"])) for each in runs)
        yield {"Recipe": recipe, "Published": published, **spread(runs), "Epochs run": epochs}


def departures(bench, options):
    """What leaving the recipe does on the dev set."""
    for title, changes in DEPARTURES.items():
        history = run(bench, "mvn_sst5", "sst5", "train_phrases", epochs=options.epochs, seed=0, **changes)["history"]
        best = min(history, key=lambda logs: logs["val_loss"])
        yield {
            "Change": title,
            "Dev loss": f"{best['val_loss']:.3f}",
            "Dev accuracy": f"{100 * best['val_accuracy']:.1f}",
        }


def mvn_table_2(bench, options):
    for title, links, published in (
        ("All links", "all", 51.5),
        ("No links", "none", 49.0),
        ("Length-1 links", "previous", 50.5),
    ):
        yield {"Model": title, "Published": published, **spread(variant(bench, options, options.seeds, links=links))}
    voters = variant(bench, options, 8, views=1)
    yield {"Model": "One view", "Published": "49.5 ± 0.2", **spread(voters)}
    votes = pd.DataFrame([each["predicted"] for each in voters]).mode().iloc[0]
    accuracy = 100 * (votes == bench.table("sst5", "test").label).mean()
    yield {"Model": "Those eight, voting", "Published": 50.2, **spread([{"accuracy": accuracy}])}


def mvn_figure_2(bench, options):
    figure = Figure((4.5, 3), layout="constrained")
    axes, runs = (
        figure.subplots(),
        {views: variant(bench, options, options.seeds, views=views) for views in (1, 4, 8, 12)},
    )
    scores = np.array([[each["accuracy"] for each in seeds] for seeds in runs.values()])
    axes.plot(list(runs), scores, ".", color="grey")
    axes.plot(list(runs), scores.mean(axis=1))
    axes.set(xlabel="views", ylabel="test accuracy, %", xticks=list(runs))
    save(figure, options, "views")
    return ({"Views": views, **spread(seeds)} for views, seeds in runs.items())


def mvn_figure_3(bench, options):
    scores = variant(bench, options, 1)[0]["views"]
    figure = Figure((5.5, 3), layout="constrained")
    axes, values = figure.subplots(), 100 * np.array(list(scores.values()))
    heat_map(
        axes,
        values,
        xlabel="view",
        xticks=range(8),
        xticklabels=range(1, 9),
        yticks=range(len(scores)),
        yticklabels=list(scores),
    )
    for (row, column), value in np.ndenumerate(values):
        is_dark = value > values.min() + 0.6 * np.ptp(values)
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color="w" if is_dark else "k")
    save(figure, options, "view-scores")
    return (
        {"Class": label, "Best view": np.argmax(row) + 1, "F1": f"{min(row):.2f} to {max(row):.2f}"}
        for label, row in scores.items()
    )


def mvn_table_3_and_figure_4(bench, options):
    figure = Figure((7, 2.8), layout="constrained")
    panels = dict(zip(("val_accuracy", "val_loss"), figure.subplots(1, 2), strict=True))
    budgets = {"None": options.news_epochs, ADAM: options.epochs}
    for (recipe, published), title in product((("mvn_ag_news", 7.49), ("mvn_ag_news_conv", 7.13)), budgets):
        changes = {"epochs": budgets[title], **DEPARTURES[title]}
        runs = [run(bench, recipe, "ag_news", seed=seed, **changes) for seed in range(options.long_seeds)]
        curves = pd.DataFrame(runs[0]["history"], range(1, len(runs[0]["history"]) + 1))
        for name, axes in panels.items():
            axes.plot(curves[name], ".-", label=recipe + ", Adam" * (title == ADAM))
            axes.set(
                xlabel="epoch", ylabel=name.replace("val_", "validation "), xticks=range(1, max(budgets.values()) + 1)
            )
        errors = spread([{"accuracy": 100 - each["accuracy"]} for each in runs])
        yield {"Recipe": recipe, "Change": title, "Published error": published, **errors}
    panels["val_loss"].legend(fontsize="small")
    save(figure, options, "validation-curves")


def sentence_attention(classifier, training, test):
    model = classifier.keras_model
    if model.network.architecture != "amb":
        return {}
    text = next(text for text in test.text if text.count(". ") >= 8)
    attention = model.network.attention(model.tokenizer(np.array([text], object)))
    return {"attention": {kind: np.asarray(weights)[0].tolist() for kind, weights in attention.items()}}


def documents(bench, options, seeds, **model):
    sizes = {
        "lstm_dim": options.lstm_dim,
        "context_dim": options.lstm_dim,
        "epochs": options.document_epochs,
        "batch_size": 32,
    }
    return [
        run(
            bench,
            "amb_documents",
            "imdb_ratings",
            "train",
            options.documents,
            sentence_attention,
            seed=seed,
            **sizes,
            **model,
        )
        for seed in range(seeds)
    ]


def amb_table_1(bench, options):
    for title, (published, model) in DOCUMENT_MODELS.items():
        yield {"Model": title, "Published": published, **spread(documents(bench, options, options.long_seeds, **model))}


def amb_figure_2(bench, options):
    attention = documents(bench, options, 1, model="amb")[0]["attention"]
    figure = Figure((7, 2.8), layout="constrained")
    for axes, (kind, weights) in zip(figure.subplots(1, 2), attention.items(), strict=True):
        heat_map(
            axes,
            weights,
            title=kind.replace("_", "-"),
            xlabel="sentence",
            ylabel="class",
            xticks=range(0, len(weights[0]), 2),
        )
        yield {"Attention": kind, "Mean distance between classes": f"{unlikeness(np.array([weights]))[0]:.2f}"}
    save(figure, options, "attention")


def ablation(bench, options):
    def branch_alone(classifier, training, test):
        model = classifier.keras_model
        predicted = classifier.classes_[np.argmax(model.ngrams(model.tokenizer(test.text.to_numpy(object))), axis=1)]
        return {"branch": 100 * (predicted == test.label).mean()}

    for name in options.sets:
        both = run(bench, None, name, extras=branch_alone, effort="fast")
        scores = {
            "Views alone": run(bench, None, name, ngrams=False)["accuracy"],
            "N-gram branch alone": both["branch"],
            "Both": both["accuracy"],
            "Both, no pretrained vectors": run(bench, None, name, vectors="none")["accuracy"],
        }
        yield {"Data": name, **{title: f"{score:.1f}" for title, score in scores.items()}}


if __name__ == "__main__":
    print_tables(
        __doc__,
        (
            best_recipes,
            learning_rates,
            mvn_table_1,
            departures,
            mvn_table_2,
            mvn_figure_2,
            mvn_figure_3,
            mvn_table_3_and_figure_4,
            amb_table_1,
            amb_figure_2,
            ablation,
        ),
        vectors="build/words.vec",  # From word_vectors.py.
        recipes=list(BEST_RECIPES),
        seeds=1,
        long_seeds=1,
        epochs=2,
        news_epochs=4,
        variant_split="train",
        variant_epochs=3,
        documents=5000,
        document_epochs=3,
        lstm_dim=32,
        sets=["sst5", "trec6", "germeval18_de"],
        figures=str(HERE.parent / "docs" / "figures"),
    )
