import gc
import shutil
import tomllib
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from keras_mvn import InputError, TextClassifier, read_examples, tune
from keras_mvn.config import make_settings
from keras_mvn.training.branches.network import NetworkBranch
from keras_mvn.training.loop.progress import ProgressBar
from keras_mvn.workflows.search import SearchPlan, run_search
from keras_mvn.workflows.search import trials as trials_module
from keras_mvn.workflows.search.folder import TrialResult, ranked
from keras_mvn.workflows.search.outputs import write_settings
from keras_mvn.workflows.search.tuner import Tuner
from tests.conftest import EXAMPLES, QUICK
from tests.test_cli import invoke

TICKETS = EXAMPLES / "tickets.csv"
# The base settings barely learn, so a trial wins.
BASE = {**QUICK, "learning_rate": 1e-6, "ngrams": False, "refit": True, "validation_share": 0.15}
SPACE = {"views": [1, 2, 3], "learning_rate": {"min": 0.01, "max": 0.03, "log": True}}


def search(directory, settings=None, data=TICKETS, **options):
    base = TextClassifier(**{**BASE, **(settings or {})})
    return tune(base, read_examples(data), directory=directory, **{"space": SPACE, "trials": 4, **options})


def table_of(directory):
    return pd.read_csv(directory / "trials.csv", index_col="trial")


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A search that was stopped in the third of four trials, and run again."""
    directory, started, prepared = tmp_path_factory.mktemp("search"), [], []
    fit, prepare = NetworkBranch.fit, trials_module.fresh_job

    def stopping(branch, earlier):
        started.extend([] if branch.loop.state.is_selected else [branch.job.settings])
        if len(started) == 3:
            raise KeyboardInterrupt
        return fit(branch, earlier)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NetworkBranch, "fit", stopping)
        patch.setattr(trials_module, "fresh_job", lambda *arguments: prepared.append(1) or prepare(*arguments))
        with pytest.raises(KeyboardInterrupt):
            search(directory)
        best = search(directory)
    return SimpleNamespace(directory=directory, best=best, started=started, prepared=len(prepared))


def test_resuming_repeats_only_the_interrupted_trial_and_each_run_tokenises_once(resumed):
    assert len(resumed.started) == 5
    assert resumed.started[2] == resumed.started[3]
    assert len(set(resumed.started)) == 4
    assert resumed.prepared == 2


def test_the_outputs_agree_on_the_winner_and_only_its_weights_are_kept(resumed):
    table = table_of(resumed.directory)
    assert sorted(table.index) == [0, 1, 2, 3]
    assert table.val_loss.is_monotonic_increasing
    assert table.val_loss.iloc[0] < table.val_loss[0]
    assert (table.views[0], table.learning_rate[0]) == (4, 1e-6)
    assert (resumed.best.views, resumed.best.learning_rate) == (table.views.iloc[0], table.learning_rate.iloc[0])
    assert resumed.best.report_.validation_accuracy == pytest.approx(table.val_accuracy.iloc[0])
    assert (resumed.directory / "views.png").read_bytes().startswith(b"\x89PNG")
    large = {path.name for path in (resumed.directory / "search").rglob("*") if path.stat().st_size > 10_000}
    assert large == {f"weights-{table.index[0]}.npz"}


def test_the_winner_stands_alone_and_train_reproduces_it(resumed, tmp_path, tickets):
    alone = TextClassifier.load(shutil.copy(resumed.directory / "best.keras", tmp_path))
    invoke("train", TICKETS, "-o", tmp_path / "again.keras", "--config", resumed.directory / "best.toml")
    again = TextClassifier.load(tmp_path / "again.keras")
    assert alone.report_.refitted
    assert alone.text_columns_ == ("text",)
    np.testing.assert_allclose(alone.predict_proba(tickets.text), again.predict_proba(tickets.text), atol=1e-6)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("space", {"space": {"views": [1, 2]}}),
        ("data", {"data": EXAMPLES / "tickets_test.csv"}),
        ("data", {"validation": (["a text"], ["billing"])}),
        ("settings", {"settings": {"seed": 1}}),
        ("algorithm", {"algorithm": "random"}),
    ],
)
def test_another_search_is_refused_and_changes_nothing(resumed, part, change):
    before = contents(resumed.directory)
    with pytest.raises(InputError, match=f"differs from this one in its {part}\\."):
        search(resumed.directory, **change)
    assert contents(resumed.directory) == before


def test_a_folder_in_use_or_with_someone_elses_model_is_refused(tmp_path):
    plan = SearchPlan({}, tmp_path / "busy")
    opened = plan.folder.opened({}, alone_in_charge=True)
    with opened, pytest.raises(InputError, match="Another search is running"), plan.folder.opened({}, True):
        pass
    (tmp_path / "best.keras").write_text("mine")
    with pytest.raises(InputError, match="best.keras is not from a search"):
        search(tmp_path)
    assert (tmp_path / "best.keras").read_text() == "mine"


def test_failed_trials_do_not_end_the_search_and_the_base_settings_can_win(tmp_path):
    best = search(tmp_path, {"model": "cnn", "refit": False}, space={"learning_rate": [1e37, 2e37]}, trials=9)
    table = table_of(tmp_path)
    assert table.error.isna().tolist() == [True, False, False]
    assert "Lower `learning_rate`" in table.error[1]
    assert best.learning_rate == BASE["learning_rate"]
    assert not (tmp_path / "views.png").exists()


def test_a_sentence_network_is_finished_from_its_kept_weights(tmp_path):
    held_out = read_examples(EXAMPLES / "tickets_test.csv")
    best = search(tmp_path, {"model": "han", "epochs": 1}, space=None, trials=1, validation=held_out)
    assert best.evaluate(held_out).accuracy == pytest.approx(table_of(tmp_path).val_accuracy[0])


def test_the_clock_cuts_a_trial_where_train_would_stop(tmp_path, monkeypatch):
    settings = {**BASE, "epochs": 4, "batch_size": 4, "patience": 9}
    plan, examples = SearchPlan(settings, tmp_path, minutes=60, space=SPACE), read_examples(TICKETS)
    epochs = []

    def watching(bar, state, steps):
        epochs.append(state.epoch + 1)
        if 4 in epochs and state.epoch == 2:  # The second trial's third epoch.
            plan.deadline = 0

    monkeypatch.setattr(ProgressBar, "show_step", watching)
    best = run_search(plan, examples, None, plan.check_data(examples, None), TextClassifier)
    assert epochs[-2:] == [2, 3] and len(table_of(tmp_path)) == 2
    assert best.epochs == tomllib.loads((tmp_path / "best.toml").read_text())["epochs"] == 2
    assert (best.refit, best.report_.refitted) == (False, False)


def test_a_search_with_no_time_at_all_still_gives_a_model_after_a_few_steps(tmp_path):
    best = search(tmp_path, {"epochs": 30, "batch_size": 1}, trials=None, minutes=1e-6)
    assert (len(table_of(tmp_path)), len(best.report_.history), best.report_.refitted) == (1, 1, False)


@pytest.mark.slow
def test_twenty_trials_leave_no_graphs_weights_or_files_behind(tmp_path, monkeypatch):
    networks, graphs, fit = [], [], NetworkBranch.fit

    def watched(branch, earlier):
        networks.append(weakref.ref(branch.fitter.network))
        if len(networks) in (5, 20):
            graphs.append(sum(issubclass(type(thing), tf.Graph) for thing in gc.get_objects()))
        return fit(branch, earlier)

    monkeypatch.setattr(NetworkBranch, "fit", watched)
    search(tmp_path, {"model": "cnn", "epochs": 1, "refit": False}, space=None, trials=20, algorithm="random")
    assert table_of(tmp_path).val_loss.count() == 20
    assert not any(network() for network in networks[:20])  # After those comes the winner, as ordinary garbage.
    assert graphs[1] <= graphs[0]
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def proposals(directory, **options):
    """Runs a search whose trials score at once, the best learning rate being 0.02."""
    plan = SearchPlan({}, directory, space={"learning_rate": {"min": 0.001, "max": 0.1}}, **options)
    plan.folder.state.mkdir(exist_ok=True)
    asked = []

    def run(number, changes):
        asked.append(changes)
        return TrialResult(number, changes, 0, "", abs(changes.get("learning_rate", 1) - 0.02), 0.5)

    Tuner(SimpleNamespace(plan=plan, run=run, has_time_for_another=lambda: True)).search()
    return pd.DataFrame(asked[1:]).assign(distance=lambda table: (table.learning_rate - 0.02).abs())


def test_hyperband_promotes_the_best_and_at_last_trains_in_full(tmp_path):
    table = proposals(tmp_path, algorithm="hyperband", trials=14)
    assert table.epochs.fillna(0).tolist() == [1] * 9 + [3] * 3 + [0]
    assert table.distance[12] == table.distance.min()


def test_bayesian_search_closes_in_on_the_best(tmp_path):
    table = proposals(tmp_path, algorithm="bayesian", trials=12)
    assert table.distance[8:].median() < table.distance[:8].min()
    assert table.learning_rate.is_unique


def test_settings_survive_their_file(tmp_path):
    settings = make_settings({"class_weight": {'a "b"': 2.0, "退款 😀": 0.5}, "vectors": "C:\\v.txt", "gamma": 1e-7})
    write_settings(tmp_path / "best.toml", settings)
    assert make_settings(tomllib.loads((tmp_path / "best.toml").read_text())) == settings


def test_a_trial_less_accurate_than_the_base_settings_cannot_win():
    scores = [(0.5, 0.8), (0.3, 0.7), (0.4, 0.8), (None, None)]
    results = [TrialResult(number, {}, 1, "", *pair) for number, pair in enumerate(scores)]
    assert [result.number for result in ranked(results)] == [2, 0, 1, 3]
