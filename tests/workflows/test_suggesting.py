import numpy as np
import pandas as pd
import pytest

from keras_mvn import InputError, TextClassifier, read_examples, suggest
from keras_mvn.workflows.suggesting import pick_varied, uncertainties_of
from tests.conftest import EXAMPLES
from tests.test_cli import invoke


@pytest.fixture(scope="module")
def inbox():
    return pd.read_csv(EXAMPLES / "tickets_test.csv")


def test_uncertainties_worked_by_hand():
    probabilities = np.array([[0.1, 0.6, 0.3], [0.2, 0.0, 0.9]])
    assert uncertainties_of(probabilities, False) == pytest.approx([0.5, 2 / 9])
    assert uncertainties_of(probabilities, True) == pytest.approx([2 / 3, 0.25])


def test_each_kind_of_doubt_gets_a_pick():
    probabilities = np.array([[0.5, 0.5, 0, 0]] * 6 + [[0, 0, 0.6, 0.4], [0.7, 0, 0, 0.3]])
    picked = pick_varied(probabilities, uncertainties_of(probabilities, False), 3)
    assert sorted(picked.clip(min=5)) == [5, 6, 7]
    assert len(set(pick_varied(probabilities[:6], np.ones(6), 4))) == 4


def test_picks_are_uncertain_new_and_unlike_each_other(trained, tickets, inbox, monkeypatch):
    monkeypatch.setattr("keras_mvn.data.readers.frame.BLOCK_ROWS", 50)
    monkeypatch.setattr("keras_mvn.workflows.suggesting.FINALISTS", 2)
    texts = [*tickets.text.str.upper(), " ", *inbox.text, *inbox.text, *("Re: " + inbox.text)]
    picked = suggest(trained, pd.DataFrame({"text": texts}), rows=20)
    assert [row.text for row in picked] == [texts[row.row] for row in picked]
    originals = {row.text.removeprefix("Re: ") for row in picked}
    assert len(originals) == 20 and originals <= set(inbox.text)
    assert sum(row.is_random for row in picked) == 4
    hard = trained.predict_proba([row.text for row in picked if not row.is_random])
    median = np.median(uncertainties_of(trained.predict_proba(inbox.text), False))
    assert uncertainties_of(hard, False).min() > median
    assert picked == suggest(trained, pd.DataFrame({"text": texts}), rows=20)


def test_a_template_is_suggested_once(trained, inbox):
    notices = [f"Your parcel number {n} was handed to the courier and will arrive within days" for n in range(3000)]
    picked = suggest(trained, pd.DataFrame({"text": [*notices, *inbox.text]}), rows=20)
    assert (len(picked), sum(row.text in notices for row in picked) <= 1) == (20, True)


def test_too_few_new_texts(trained, tickets, inbox, caplog):
    assert len(suggest(trained, inbox[:3])) == 3
    with pytest.raises(InputError, match="no text that is not labelled already"):
        suggest(trained, tickets)


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_a_filled_sheet_goes_back_into_training(model_file, inbox, tmp_path):
    inbox.rename(columns={"text": "message"}).to_csv(tmp_path / "inbox.csv", index=False)
    invoke("suggest", model_file, tmp_path / "inbox.csv", "-o", tmp_path / "next.xlsx", "--rows", 10)
    sheet = pd.read_excel(tmp_path / "next.xlsx", engine="calamine")
    assert list(sheet) == ["id", "message", "old_label", "label", "suggested", "picked_as"]
    assert sheet.label.isna().all()
    assert sheet.suggested.tolist() == TextClassifier.load(model_file).predict(sheet.message).tolist()

    sheet.assign(label=sheet.old_label[:8]).to_excel(tmp_path / "next.xlsx", index=False)
    examples = read_examples([EXAMPLES / "tickets.csv", tmp_path / "next.xlsx"])
    assert examples.texts_at(range(360, len(examples))) == sheet.message[:8].tolist()
    assert examples.may_validate.tolist() == [True] * 360 + (sheet.picked_as[:8] == "random").tolist()


def test_the_sheet_replaces_no_input(trained, inbox, tmp_path):
    inbox.to_csv(tmp_path / "inbox.csv")
    with pytest.raises(InputError, match="also an input"):
        suggest(trained, tmp_path / "inbox.csv", tmp_path / "inbox.csv")
