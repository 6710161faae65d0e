"""Regenerates the two papers' tables and figures from the recipes in trainers/, and an ablation of the default."""

import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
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
# By recipe: the data, its training split, and the published accuracy.
VIEW_RECIPES = {
    "mvn_sst5": ("sst5", "train_phrases", 49.6),
    "mvn_sst5_conv": ("sst5", "train_phrases", 51.5),
    "mvn_ag_news": ("ag_news", "train", 92.51),
    "mvn_ag_news_conv": ("ag_news", "train", 92.87),
}
ONE_VIEW = {"views": 1, "learning_rate": 0.0025}  # Its dev loss is level with that of 0.001, in fewer epochs.
ADVERSARY_TERMS = {
    "Neither term": {"reversal": 0, "delta": 0},
    "Orthogonality alone": {"reversal": 0},
    "Reversal alone, into the shared attention": {"delta": 0, "reversal_reaches_encoders": False},
    "Reversal alone, into the encoders too": {"delta": 0},
    "Both": {},
}
SMALL_AMB = {"embedding_dim": 64, "lstm_dim": 16, "context_dim": 16, "max_sentences": 10, "epochs": 3}
ATTENTION_TEXTS = 500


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
    return {
        "Ours": f"{np.mean(scores):.1f}",
        "Each seed": ", ".join(f"{score:.1f}" for score in scores),
        "Epochs": ", ".join(str(len(each["history"])) for each in runs),
    }


def save(figure, options, name):
    Path(options.figures).mkdir(parents=True, exist_ok=True)
    figure.savefig(Path(options.figures, f"{name}.png"), dpi=80)


def heat_map(axes, values, **labels):
    axes.imshow(values, cmap="Blues", aspect="auto")
    axes.set(**labels)


def view_scores(classifier, training, test):
    fitted = training.sample(min(len(training), 20_000), random_state=0)
    return {"views": classifier.score_views((fitted.text, fitted.label), (test.text, test.label))}


def view_runs(bench, options, recipe, seeds, extras=None, **changes):
    name, split, _ = VIEW_RECIPES[recipe.removesuffix("_best")]
    return [
        run(bench, recipe, name, split, None, extras, seed=seed, vectors=options.vectors, **changes)
        for seed in range(seeds)
    ]


def paper_recipes(bench, options):
    """Tables 1 and 3, trained as the paper describes."""
    for recipe in options.recipes:
        runs = view_runs(bench, options, recipe, options.slow_seeds, view_scores, tokens="words")
        yield {"Recipe": recipe, "Published": VIEW_RECIPES[recipe][2], **spread(runs)}


def best_recipes(bench, options):
    """Tables 1 and 3, with the training settings that did best on validation rows."""
    for recipe in options.recipes:
        runs = view_runs(bench, options, f"{recipe}_best", options.seeds)
        yield {"Recipe": f"{recipe}_best", "Published": VIEW_RECIPES[recipe][2], **spread(runs)}


def learning_rates(bench, options):
    for rate in (0.0005, 1.0):
        history = run(bench, "mvn_sst5", "sst5", epochs=4, learning_rate=rate)["history"]
        best = max(logs["val_accuracy"] for logs in history)
        yield {
            "Adadelta's rate": rate,
            "Last training loss": f"{history[-1]['loss']:.3f}",
            "Dev accuracy": f"{100 * best:.1f}",
        }


def with_dev_loss(runs):
    losses = [min(logs["val_loss"] for logs in each["history"]) for each in runs]
    return {**spread(runs), "Dev loss": f"{np.mean(losses):.3f}"}


def mvn_table_2(bench, options):
    for title, changes, published in (
        ("All links", {}, 51.5),
        ("Length-1 links", {"links": "previous"}, 50.5),
        ("No links", {"links": "none"}, 49.0),
    ):
        runs = view_runs(bench, options, options.variant, options.slow_seeds if changes else options.seeds, **changes)
        yield {"Model": title, "Published": published, **with_dev_loss(runs)}
    voters = view_runs(bench, options, options.variant, 8, **ONE_VIEW)
    yield {"Model": "One view", "Published": "49.5 ± 0.2", **with_dev_loss(voters)}
    votes = pd.DataFrame([each["predicted"] for each in voters]).mode().iloc[0]
    accuracy = 100 * (votes == bench.table("sst5", "test").label).mean()
    yield {"Model": "Those eight, voting", "Published": 50.2, "Ours": f"{accuracy:.1f}"}


def mvn_figure_2(bench, options):
    runs = {
        1: view_runs(bench, options, options.variant, 8, **ONE_VIEW),
        4: view_runs(bench, options, options.variant, options.slow_seeds, views=4),
        8: view_runs(bench, options, options.variant, options.seeds),
        12: view_runs(bench, options, options.variant, options.slow_seeds, views=12),
    }
    figure = Figure((4.5, 3), layout="constrained")
    axes, scores = figure.subplots(), {views: [each["accuracy"] for each in seeds] for views, seeds in runs.items()}
    for views, values in scores.items():
        axes.plot([views] * len(values), values, ".", color="grey")
    axes.plot(list(scores), [np.mean(values) for values in scores.values()])
    axes.set(xlabel="views", ylabel="test accuracy, %", xticks=list(runs))
    save(figure, options, "views")
    return ({"Views": views, **with_dev_loss(seeds)} for views, seeds in runs.items())


def mvn_figure_3(bench, options):
    scores = view_runs(bench, options, "mvn_sst5_conv", 1, view_scores, tokens="words")[0]["views"]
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


def mvn_figure_4(bench, options):
    figure = Figure((7, 2.8), layout="constrained")
    panels = dict(zip(("val_accuracy", "val_loss"), figure.subplots(1, 2), strict=True))
    for recipe in ("mvn_ag_news_best", "mvn_ag_news_conv_best"):
        history = view_runs(bench, options, recipe, 1)[0]["history"]
        for name, axes in panels.items():
            axes.plot(range(1, len(history) + 1), [logs[name] for logs in history], ".-", label=recipe)
            axes.set(xlabel="epoch", ylabel=name.replace("val_", "validation "))
    panels["val_loss"].legend(fontsize="small")
    save(figure, options, "validation-curves")
    return ()


def unlikeness(patterns):
    """The mean total-variation distance between two classes' attention patterns, from 0 to 1."""
    return np.mean([np.abs(one - other).sum(axis=1) / 2 for one, other in combinations(patterns.swapaxes(0, 1), 2)])


def sentence_attention(classifier, training, test):
    """One long review's attention patterns, and their unlikeness over many reviews."""
    model = classifier.keras_model
    if model.network.architecture != "amb":
        return {}

    def attention(texts):
        found = model.network.attention(model.tokenizer(np.array(texts, object)))
        return {kind: np.asarray(weights) for kind, weights in found.items()}

    shown = attention([next(text for text in test.text if text.count(". ") >= 8)])
    texts = test.text.sample(ATTENTION_TEXTS, random_state=0).to_numpy(object)
    batches = [attention(batch) for batch in np.split(texts, 10)]
    return {
        "attention": {kind: weights[0].tolist() for kind, weights in shown.items()},
        "distances": {kind: float(np.mean([unlikeness(batch[kind]) for batch in batches])) for kind in shown},
    }


def documents(bench, seeds, rows=None, **changes):
    return [
        run(bench, "amb_documents", "imdb_ratings", "train", rows, sentence_attention, seed=seed, **changes)
        for seed in range(seeds)
    ]


def amb_table_1(bench, options):
    for title, (published, model) in DOCUMENT_MODELS.items():
        if model["model"] in options.document_models:
            runs = documents(bench, options.slow_seeds, **model)
            yield {"Model": title, "Published": published, **with_dev_loss(runs)}


def amb_figure_2(bench, options):
    found = documents(bench, 1, model="amb")[0]
    figure = Figure((7, 2.8), layout="constrained")
    for axes, (kind, weights) in zip(figure.subplots(1, 2), found["attention"].items(), strict=True):
        title, places = kind.replace("_", "-"), range(0, len(weights[0]), 2)
        heat_map(axes, weights, title=title, xlabel="sentence", ylabel="class", xticks=places)
        yield {"Attention": title, "Mean distance between classes": f"{found['distances'][kind]:.2f}"}
    save(figure, options, "attention")


def adversary_terms(bench, options):
    """What each of the adversary's two terms does to a small network."""
    for title, changes in ADVERSARY_TERMS.items():
        (found,) = documents(bench, 1, options.adversary_rows, **SMALL_AMB, **changes)
        last = found["history"][-1]
        yield {
            "Run": title,
            "Validation loss": f"{last['val_loss']:.3f}",
            "Discriminator's accuracy": f"{last['discriminator_accuracy']:.2f}",
            "Orthogonality loss": f"{last['orthogonality_loss']:.1f}",
            **{f"Distance, {kind.replace('_', '-')}": f"{value:.2f}" for kind, value in found["distances"].items()},
        }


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
            paper_recipes,
            learning_rates,
            mvn_table_2,
            mvn_figure_2,
            mvn_figure_3,
            mvn_figure_4,
            amb_table_1,
            amb_figure_2,
            adversary_terms,
            ablation,
        ),
        vectors="build/words.vec",  # From word_vectors.py.
        recipes=list(VIEW_RECIPES),
        variant="mvn_sst5_best",  # The recipe that Table 2 and Figure 2 vary.
        seeds=3,  # For the best recipes.
        slow_seeds=1,  # For everything else.
        document_models=["cnn", "han", "mb", "amb", "mvn", "amvn"],
        adversary_rows=4000,
        sets=["sst5", "trec6", "germeval18_de"],
        figures="build/figures",
    )
