import json

import numpy as np
import pytest

from keras_mvn import InputError, TextClassifier
from keras_mvn.cli import app
from keras_mvn.data import MemoryExamples
from keras_mvn.evaluation import collect_outcomes, score_outcomes
from keras_mvn.runtime import Prediction
from tests.conftest import EXAMPLES, QUICK
from tests.test_cli import CliRunner, invoke


def outcomes(labels, probabilities, classes="ab", choose=None):
    examples = MemoryExamples(["text"] * len(labels), list(labels))
    probabilities = np.array(probabilities)
    prediction = Prediction(probabilities, *np.zeros((3, len(labels)), bool), choose and choose(probabilities))
    return collect_outcomes(examples, np.array(list(classes)), [prediction], bool(choose))


def answering(labels, answers, classes="ab"):
    return outcomes(labels, [[float(answer == label) for label in classes] for answer in answers], classes)


def test_scores_worked_by_hand():
    scores = score_outcomes(outcomes("aabb", [[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0.45, 0.55]]), threshold=0.6)
    assert (scores.accuracy, scores.macro_f1) == pytest.approx((0.75, (0.8 + 2 / 3) / 2))
    assert scores.calibration_error == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.45)
    assert (scores.answered.coverage, scores.answered.precision) == pytest.approx((0.75, 2 / 3))


def test_scores_of_label_sets_worked_by_hand():
    labels = [["a", "b"], ["a"], []]
    scores = score_outcomes(outcomes(labels, [[0.9, 0.2], [0.9, 0.1], [0.1, 0.6]], choose=lambda part: part > 0.5), 0.7)
    assert (scores.answered.coverage, scores.answered.precision) == pytest.approx((2 / 3, 1))
    assert (scores.accuracy, scores.micro_f1, scores.macro_f1) == pytest.approx((1 / 3, 2 / 3, 0.5))
    with pytest.raises(InputError, match="the model gives one"):
        outcomes(labels, [[1, 0]] * 3)


def test_a_lost_class_is_worse_even_if_accuracy_holds():
    labels = "a" * 8 + "b" * 40
    old, new = answering(labels, "a" * 16 + "b" * 32), answering(labels, "b" * 48, classes="ba")
    comparison = score_outcomes(new, baseline=old).baseline
    assert (comparison.overall.before, comparison.overall.worse, comparison.worse) == (
        comparison.overall.after,
        False,
        True,
    )
    changes = {change.label: change for change in comparison.classes}
    assert (changes["a"].lost, changes["a"].p_value, changes["b"].gained) == (8, pytest.approx(2**-8), 8)


def test_equal_models_are_seldom_called_worse():
    random, labels, classes = np.random.default_rng(0), "abcdefgh" * 50, "abcdefgh"

    def noisy():
        return answering(labels, np.where(random.random(400) < 0.7, list(labels), "a"), classes)

    assert sum(score_outcomes(noisy(), baseline=noisy()).baseline.worse for _ in range(60)) <= 5


def test_the_command_fails_only_for_the_worse_model(model_file, tickets, tmp_path):
    kept, data = tickets[tickets.label != "bug"], EXAMPLES / "tickets.csv"
    TextClassifier(**QUICK).fit(kept.text, kept.label).save(tmp_path / "less.keras")
    better = json.loads(invoke("evaluate", model_file, data, "--baseline", tmp_path / "less.keras", "--json"))
    assert better["baseline"]["worse"] is False
    result = CliRunner().invoke(
        app, ["evaluate", str(tmp_path / "less.keras"), str(data), "--baseline", str(model_file)]
    )
    assert (result.exit_code, "Significantly worse" in result.stdout) == (3, True)


def test_views_are_scored_as_naive_bayes_on_each_would(trained, tickets):
    from sklearn.metrics import f1_score
    from sklearn.naive_bayes import GaussianNB

    model, (fitted, test) = trained.keras_model, (tickets[:250], tickets[250:])
    first, second = (
        model.network.views(model.tokenizer(part.text.to_numpy(object))).numpy()[:, 2] for part in (fitted, test)
    )
    expected = f1_score(test.label, GaussianNB().fit(first, fitted.label).predict(second), average=None)
    scores = trained.score_views((fitted.text, fitted.label), (test.text, test.label))
    assert [views[2] for views in scores.values()] == pytest.approx(expected)
