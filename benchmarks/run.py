"""Measures keras-mvn beside its peers and plain Keras, and prints the tables. Needs an idle Linux machine.

Results are kept in the work folder, so repeating the command resumes it. Delete the folder to measure afresh.
"""

import sys
from argparse import Namespace
from collections.abc import Iterator
from statistics import mean, median

import numpy as np
import pandas as pd
from contests import CORES, EFFORTS, HEADLINE_SETS, PEERS, SPEED_SETS, contest, our_score, score
from headline import headline
from labelled import read_labelled
from measuring import HERE, Bench, print_tables
from sets import files, key, scored_file, trained
from turns import ratio, take_turns

SETS = ["banking77", "sst5", "trec6", "ag_news", "newsgroups20", "imdb_ratings", "germeval18_de", "thucnews_zh"]
SMALL_SETS = ["banking77@5", "banking77@20", "ag_news@20", "thucnews_zh@20"]
OUR_STEPS, PLAIN_STEPS = 125, 50  # Plain Keras is slower, and each of its steps costs the same.


def accuracy(bench: Bench, options: Namespace) -> Iterator[dict]:
    seeds = range(options.seeds)
    for name in options.sets:
        models, costs = zip(*(trained(bench, name, seed) for seed in seeds), strict=True)
        scores = {effort: pd.DataFrame(our_score(bench, name, effort, seed) for seed in seeds) for effort in EFFORTS}
        whole = (score(bench, model, files(bench, name)[1], "fast")["accuracy"] for model in models)
        yield {
            "Data": name,
            "`fast`, all test rows": f"{mean(whole):.1f}",
            "Rows scored": f"{len(read_labelled(scored_file(bench, name))):,}",
            **{f"`{effort}`": f"{each.accuracy.mean():.1f}" for effort, each in scores.items()},
            "Passed on by `auto`": f"{scores['auto'].passed_on.mean():.0f}%",
            "`train`, s": f"{median(each['seconds'] for each in costs):.0f}",
            "Memory, GB": f"{max(each['gigabytes'] for each in costs):.1f}",
            "File, MB": f"{models[0].stat().st_size / 1e6:.0f}",
        }


def _accuracies(bench: Bench, options: Namespace, name: str, seed: int = 0) -> dict[str, float]:
    found = contest(bench, options, name, seed)
    ours = {f"`{effort}`": our_score(bench, name, effort, seed)["accuracy"] for effort in EFFORTS}
    return ours | {PEERS[peer]: found[peer]["accuracy"] for peer in PEERS if peer in found}


def peers(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.sets:
        yield {"Data": name, **pd.Series(_accuracies(bench, options, name)).round(1)}


def little_data(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.small_sets:
        samples = pd.DataFrame(_accuracies(bench, options, name, seed) for seed in range(options.seeds))
        whole, _, rows = name.partition("@")
        yield {"Data": whole, "Rows a class": rows, **samples.mean(skipna=False).dropna().round(1)}


def _beside_peer(bench: Bench, options: Namespace, effort: str, peer: str) -> Iterator[dict]:
    for name in filter(options.speed_sets.__contains__, options.sets if peer in options.peers else []):
        found, ours = contest(bench, options, name), our_score(bench, name, effort)
        yield {
            "Data": name,
            "Texts timed": f"{found['one core']['texts']:,}",
            f"`{effort}` accuracy": f"{ours['accuracy']:.1f}",
            f"{PEERS[peer]}: accuracy": f"{found[peer]['accuracy']:.1f}",
            f"{PEERS[peer]}: texts a second": f"{median(found[peer]['speed']):,.0f}",
            **{
                f"On {on}": f"{median(found[on][effort]):,.0f} ({ratio(found[on][effort], found[peer]['speed']):.1f}x)"
                for on in CORES
            },
            "One short text, ms": f"{median(found['two cores'][f'{effort}_one_text_ms']):.2f}",
        }


def fast_speed(bench: Bench, options: Namespace) -> Iterator[dict]:
    return _beside_peer(bench, options, "fast", "fasttext_bare")


def default_speed(bench: Bench, options: Namespace) -> Iterator[dict]:
    return _beside_peer(bench, options, "auto", "minilm")


def whole_command(bench: Bench, options: Namespace) -> Iterator[dict]:
    """`keras-mvn predict` from start to exit, on the first set's test file and on many numbered copies of its texts."""
    name, rows = options.sets[0], options.command_rows
    model, test = trained(bench, name)[0], files(bench, name)[1]
    texts, many = read_labelled(test).text, bench.work / key(name, rows, "csv")
    (texts.sample(rows, replace=True, random_state=0) + " " + np.arange(rows).astype(str)).to_csv(many, index=False)
    for data, count, effort in [(test, len(texts), effort) for effort in EFFORTS] + [(many, rows, "fast")]:
        arguments = "predict", model, data, "-o", bench.work / "out.csv", "--effort", effort
        runs = [bench.command(key(name, "predict", count, effort, turn), *arguments) for turn in range(options.turns)]
        yield {
            "Data": name,
            "Rows": f"{count:,}",
            "Effort": f"`{effort}`",
            "Seconds": f"{median(run['seconds'] for run in runs):.2f}",
            "MB": f"{1000 * median(run['gigabytes'] for run in runs):.0f}",
        }


def _networks(bench: Bench, options: Namespace, name: str, *sides: tuple[object, ...]) -> list[dict]:
    """Times networks in turns. Each side is a script, a network and the script's options."""
    commands = {
        str(place): (sys.executable, HERE / script, network, files(bench, name)[0], *more)
        for place, (script, network, *more) in enumerate(sides)
    }
    record = key(name, options.turns, *(word for side in sides for word in side))
    return list(bench.remember(record, lambda: take_turns(commands, options.turns)).values())


def _beside_plain_keras(ours: list[float], plain: list[float]) -> dict:
    speeds = {"Texts a second": f"{median(ours):,.0f}", "Plain Keras": f"{median(plain):,.1f}"}
    return speeds | {"Ratio": f"{ratio(ours, plain):.1f}x"}


def training(bench: Bench, options: Namespace) -> Iterator[dict]:
    for name in options.training_sets:
        for flags in ([], ["--conv"]):
            ours = "train_speed.py", "mvn", "--steps", OUR_STEPS, *flags
            plain = "plain_keras.py", "mvn", "--steps", PLAIN_STEPS, *flags
            speeds = (side["train"] for side in _networks(bench, options, name, ours, plain))
            yield {"Data": name, "Convolution rows": "yes" if flags else "no", **_beside_plain_keras(*speeds)}


def amb(bench: Bench, options: Namespace) -> Iterator[dict]:
    how = "amb", "--batch", 32, "--predict", "--steps"
    ours, plain = _networks(bench, options, options.amb_set, ("train_speed.py", *how, 10), ("plain_keras.py", *how, 5))
    for job in ("train", "predict"):
        yield {"Job": job, **_beside_plain_keras(ours[job], plain[job]), "Memory, GB": f"{max(ours['gigabytes']):.1f}"}


def amvn(bench: Bench, options: Namespace) -> Iterator[dict]:
    """The fast stage with each network, and how many times as long `amvn` takes as `mvn`."""
    for name in options.amvn_sets:
        model, _ = trained(bench, name, 0, "--model", "amvn", "--effort", "fast")
        how = "--default-sizes", "--predict", "--steps", 60
        mvn, both = _networks(bench, options, name, *(("train_speed.py", network, *how) for network in ("mvn", "amvn")))
        yield {
            "Data": name,
            "`mvn` accuracy": f"{our_score(bench, name, 'fast')['accuracy']:.1f}",
            "`amvn` accuracy": f"{score(bench, model, scored_file(bench, name), 'fast')['accuracy']:.1f}",
            "Time for a step": f"{ratio(mvn['train'], both['train']):.1f}x",
            "Time to predict": f"{ratio(mvn['predict'], both['predict']):.1f}x",
        }


if __name__ == "__main__":
    print_tables(
        __doc__,
        (headline, accuracy, peers, fast_speed, default_speed, little_data, whole_command, training, amb, amvn),
        sets=SETS,
        speed_sets=SPEED_SETS,
        small_sets=SMALL_SETS,
        training_sets=["banking77", "ag_news"],
        amvn_sets=["banking77", "trec6"],
        model2vec_sets=list(HEADLINE_SETS),
        amb_set="imdb_ratings",
        peers=list(PEERS),
        seeds=1,
        turns=3,
        minilm_rows=12_000,
        setfit_steps=150,
        command_rows=1_000_000,
        plot="",  # The file to draw the headline in.
    )
