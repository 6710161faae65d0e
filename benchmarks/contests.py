"""Scores keras-mvn and its peers on a data set, and times them in turns. Several tables show the same contest."""

import sys
from argparse import Namespace
from pathlib import Path

from labelled import read_labelled
from measuring import HERE, Bench
from sets import files, key, scored_file, timed_file, trained
from turns import take_turns

from keras_mvn import TextClassifier

EFFORTS = "fast", "auto", "full"
CORES = {"one core": 1, "two cores": 2}
PEERS = {
    "fasttext_bare": "fastText, untokenised",
    "fasttext": "fastText",
    "model2vec": "model2vec",
    "svm": "TF-IDF SVM",
    "minilm": "int8 MiniLM",
    "setfit": "SetFit",
}
LARGE_SET, SMALL_SET = HEADLINE_SETS = "banking77", "banking77@5"
SPEED_SETS = ["banking77", "trec6", "sst5", "ag_news", "newsgroups20"]


def score(bench: Bench, model: Path, test: Path, effort: str) -> dict[str, float]:
    """The percentages of texts that get their label, and that reach the encoder stage."""

    def measure() -> dict[str, float]:
        table = read_labelled(test)
        details = TextClassifier.load(model).predict_details(table.text, effort=effort)
        right = table.label == details["prediction"].astype(str)
        return {"accuracy": 100 * right.mean(), "passed_on": 100 * (details["stage"] == "encoder").mean()}

    return bench.remember(key(model.stem, test.name, effort), measure)


def our_score(bench: Bench, name: str, effort: str, seed: int = 0) -> dict[str, float]:
    return score(bench, trained(bench, name, seed)[0], scored_file(bench, name), effort)


def contest(bench: Bench, options: Namespace, name: str, seed: int = 0) -> dict[str, dict]:
    """What `take_turns` gives for each peer and, on a set that is timed, for keras-mvn on each of `CORES`."""
    is_timed = seed == 0 and name in (*HEADLINE_SETS, *options.speed_sets)
    turns = options.turns if is_timed else 0
    # These two train by gradient descent in PyTorch, which takes minutes.
    enters = {"model2vec": name in options.model2vec_sets, "setfit": is_timed and name == SMALL_SET}
    peers = [peer for peer in options.peers if enters.get(peer, True)]
    settings = {
        "minilm": ("--rows", options.minilm_rows),
        "model2vec": ("--distilled", bench.work / "model2vec"),
        "setfit": ("--steps", options.setfit_steps),
    }

    def measure() -> dict[str, dict]:
        training, scored, timed = files(bench, name, seed)[0], scored_file(bench, name), timed_file(bench, name)
        sides = {}
        for peer in reversed(peers):  # The slowest to train starts first.
            sides[peer] = bench.peer_command(peer, training, scored, "--timed", timed, *settings.get(peer, ()))
        if is_timed:
            efforts = EFFORTS if name in HEADLINE_SETS else EFFORTS[:2]
            ours = sys.executable, HERE / "predict_speed.py", trained(bench, name)[0], timed, "--efforts", *efforts
            sides |= {title: [*ours, "--cores", cores] for title, cores in CORES.items()}
        return take_turns(sides, turns)

    limits = options.minilm_rows, *[options.setfit_steps] * ("setfit" in peers)
    return bench.remember(key(name, seed, "contest", turns, *limits, *peers), measure)
