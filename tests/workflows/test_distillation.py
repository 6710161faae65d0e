import numpy as np
import pandas as pd
import pytest

from keras_mvn import InputError, TextClassifier, distill
from keras_mvn.config import Settings
from keras_mvn.data import MemoryExamples
from keras_mvn.training.branches import ngram_fit
from keras_mvn.training.branches.ngram_counts import count_ngrams
from keras_mvn.training.run import run
from keras_mvn.workflows.distillation import augmentation
from keras_mvn.workflows.distillation.augmentation import Alterer
from keras_mvn.workflows.distillation.student import taught_job, untaught_job
from keras_mvn.workflows.distillation.teacher import CachedTeacher
from tests.conftest import EXAMPLES, QUICK
from tests.test_cli import invoke
from tests.workflows.test_audit import SETTINGS


@pytest.fixture(scope="module")
def teacher(tickets):
    return TextClassifier(**QUICK).fit(tickets.text, tickets.label)


def test_a_student_learns_from_unlabelled_texts_what_its_teacher_knows(teacher, tickets, tmp_path):
    few = tickets.groupby("label").head(3)
    options = {"unlabelled": tickets.text, "student": TextClassifier(**QUICK), "cache": tmp_path, "copies": 0}
    student = distill(teacher, few.text, few.label, **options).student
    assert (student.predict(tickets.text) == teacher.predict(tickets.text)).mean() > 0.9


def test_the_command_scores_all_three_on_rows_that_none_trained_on(teacher, tickets, tmp_path):
    teacher.save(tmp_path / "teacher.keras")
    tickets.to_csv(tmp_path / "in.csv", index=False)
    pd.DataFrame({"text": [*tickets.text, "quixotic zebras"]}).to_csv(tmp_path / "more.csv", index=False)
    options = "--unlabelled", tmp_path / "more.csv", "--cache", tmp_path / "cache", "--copies", 2, *SETTINGS
    shown = invoke("distill", tmp_path / "teacher.keras", tmp_path / "in.csv", "-o", tmp_path / "m.keras", *options)
    report = teacher.report_
    assert (
        f"on {report.validation_rows} rows that none had trained on: teacher {report.validation_accuracy:.1%}" in shown
    )
    student = TextClassifier.load(tmp_path / "m.keras")
    # The held-out texts stay out although they are among the unlabelled ones.
    assert len(student.report_.fingerprints) == len(report.fingerprints) + 1
    # Altered copies do not make one text's words count as common.
    assert "quixotic" not in student.keras_model.tokenizer.get_vocabulary()


def test_answers_are_cached_by_teacher_and_texts(teacher, trained, tmp_path, monkeypatch):
    first = CachedTeacher(teacher, tmp_path)(["late parcel"])
    assert not np.allclose(CachedTeacher(trained, tmp_path)(["late parcel"]), first)
    assert not np.allclose(CachedTeacher(teacher, tmp_path)(["wrong bill"]), first)
    monkeypatch.setattr(TextClassifier, "predict_proba", None)
    np.testing.assert_array_equal(CachedTeacher(teacher, tmp_path)(["late parcel"]), first)


def test_the_teacher_reads_only_the_texts_that_are_new(teacher, tmp_path, monkeypatch, caplog):
    texts, read = ["wrong bill", "late parcel", "it crashes \ud83d", "wrong bill"], []
    expected, predict = teacher.predict_proba(texts), teacher.predict_proba
    CachedTeacher(teacher, tmp_path)(["late parcel"])
    monkeypatch.setattr(teacher, "predict_proba", lambda texts, effort: read.extend(texts) or predict(texts))
    np.testing.assert_allclose(CachedTeacher(teacher, tmp_path)(texts), expected, atol=1e-6)
    assert sorted(read) == [texts[2], texts[0]]
    (file,) = tmp_path.iterdir()
    assert b"parcel" not in file.read_bytes()
    file.write_text("no database" * 100)
    np.testing.assert_allclose(CachedTeacher(teacher, tmp_path)(texts), expected, atol=1e-6)
    assert "without the cache" in caplog.text


def test_copies_replace_words_by_their_neighbours_and_keep_the_rest(monkeypatch):
    monkeypatch.setattr(augmentation, "NEIGHBOURS", 1)
    tokens = ["##s", "late", "slow", "款", "钱"]
    alter = Alterer(tokens, np.array([[1, 0, 0], [1, 0, 0], [9, 2, 0], [0, 1, 0], [0, 2, 1]], np.float32), seed=0)
    copies = pd.Series(alter(["So  LATE!"] * 1000))
    assert set(copies) == {"So  LATE!", "So  slow!"}
    assert (copies == "So  slow!").mean() == pytest.approx(augmentation.REPLACED, abs=0.05)
    assert set(alter(["退款", ""] * 50)) == {"退款", "退钱", ""}


def test_the_ngram_branch_has_the_ridge_regression_on_the_teachers_answers(teacher, tickets):
    examples = MemoryExamples(tickets.text, tickets.label)
    more = [[f"{text} again" for text in tickets.text]]
    job = taught_job(untaught_job(teacher.trained, examples, None, more, Settings(**QUICK)), teacher.predict_proba, 0)
    data, rows = job.rows, job.rows.training
    fit = ngram_fit.fit_ngrams(job, rows)
    counts = count_ngrams(job.corpus, rows, fit.keys).toarray()
    features = counts * fit.scales / np.sqrt(counts @ fit.scales**2)[:, None]
    features -= features.mean(axis=0)
    logs = np.log(1 + data.targets[rows].toarray() / ngram_fit.PROBABILITY_FLOOR)
    solved = np.linalg.solve(features.T @ features + np.eye(len(fit.keys)), features.T @ logs)
    scores = fit.layer({"svm": 0, "naive_bayes": 0, "ridge": 1})(job.corpus.padded(rows))
    np.testing.assert_allclose(scores, features @ solved + logs.mean(axis=0), atol=0.2)


def test_a_student_can_go_on_training(teacher, tickets, tmp_path):
    options = {"student": TextClassifier(**QUICK), "cache": tmp_path, "copies": 0}
    student = distill(teacher, tickets.text, tickets.label, **options).student
    before = student.score(tickets.text, tickets.label)
    student.fit_more([f"buy cheap pills, lot {lot}" for lot in "abcdefghijkl"], ["spam"] * 12)
    assert student.predict(["buy cheap pills"]).tolist() == ["spam"]
    assert student.score(tickets.text, tickets.label) > before - 0.05


def test_a_student_that_goes_on_without_validation_rows_stays_as_confident(teacher, tickets, tmp_path):
    test = pd.read_csv(EXAMPLES / "tickets_test.csv").text
    options = {"student": TextClassifier(**QUICK | {"refit": True}), "cache": tmp_path, "copies": 0}
    student = distill(teacher, tickets.text, tickets.label, **options).student
    before = student.predict_proba(test).max(axis=1).mean()
    student.fit_more(tickets.text, tickets.label)
    assert list(student.report_.blend) == ["updated_ngrams", "network"]
    assert student.predict_proba(test).max(axis=1).mean() == pytest.approx(before, abs=0.08)


def test_generated_copies_make_no_word_familiar(teacher, tickets):
    examples = MemoryExamples(tickets.text, tickets.label)
    job = untaught_job(teacher.trained, examples, None, [], Settings(**QUICK))
    plain, copied = (run(taught_job(job, teacher.predict_proba, copies)).trained.model for copies in (0, 2))
    np.testing.assert_array_equal(copied.guard.seen, plain.guard.seen)
    np.testing.assert_array_equal(copied.ngrams.keys, plain.ngrams.keys)


def test_train_learns_from_unlabelled_texts_through_a_first_model(tickets, tmp_path):
    tickets[:120].to_csv(tmp_path / "in.csv", index=False)
    tickets[120:].drop(columns="label").to_csv(tmp_path / "more.csv", index=False)
    invoke("train", tmp_path / "in.csv", "--unlabelled", tmp_path / "more.csv", "-o", tmp_path / "m.keras", *SETTINGS)
    report = TextClassifier.load(tmp_path / "m.keras").report_
    assert (report.training_rows + report.validation_rows, "ridge" in report.blend) == (360, True)


def test_a_label_that_the_teacher_lacks_is_refused(teacher):
    with pytest.raises(InputError, match="lacks the label 'spam'"):
        distill(teacher, ["a", "b"], ["bug", "spam"])
