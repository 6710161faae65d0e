import numpy as np
import pandas as pd
import pytest

from keras_mvn import InputError, TextClassifier, distill
from keras_mvn.workflows.distillation.augmentation import altered_copies
from keras_mvn.workflows.distillation.teacher import CachedTeacher
from tests.conftest import QUICK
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


def test_copies_differ_but_use_the_texts_own_words(tickets):
    copies = altered_copies([*tickets.text, "", "退款还没有到"], np.random.default_rng(0))
    assert np.mean(np.array(copies[:360]) != tickets.text) > 0.9
    assert {word for copy in copies for word in copy.split() if word.isascii()} <= set(" ".join(tickets.text).split())


def test_a_label_that_the_teacher_lacks_is_refused(teacher):
    with pytest.raises(InputError, match="lacks the label 'spam'"):
        distill(teacher, ["a", "b"], ["bug", "spam"])
