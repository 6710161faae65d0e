import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_mvn.text import Tokenizer, learn_vocabulary, survey
from keras_mvn.text.survey import survey_texts
from keras_mvn.text.vocabulary import choose_vocabulary


def tokens(text, tokenizer=None, **arguments):
    tokenizer = tokenizer or Tokenizer([word.decode() for word in survey.words_of([text])[0].numpy()], **arguments)
    return [tokenizer.get_vocabulary()[id_] for id_ in tokenizer(tf.constant([text]))[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Late, AGAIN!", ["late", ",", "again", "!"]),
        ("Straße ﬁne", ["strasse", "fine"]),
        ("má ma mà", ["má", "ma", "mà"]),
        ("cafe\u0301\u00a0ok", ["café", "ok"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("退款慢", ["退", "款", "慢"]),
        ("ありがと", ["あ", "り", "が", "と"]),
        ("ไม่", ["ไ", "ม", "่"]),
        ("love😍it👍🏽", ["love", "😍", "it", "👍", "🏽"]),
        ("a\rb\u2028c", ["a", "b", "c"]),
        ("mail Jo.Doe+x@mail.example.org now", ["mail", "PRIVATE", "now"]),
        ("card 4111 1111-1111 1111, pin 1234", ["card", "PRIVATE", ",", "pin", "1234"]),
        ("private [PAD]", ["private", "[", "pad", "]"]),
    ],
)
def test_any_script(text, expected):
    assert tokens(text) == expected


def test_unknown_words_are_spelled_and_an_unknown_emoji_spares_its_neighbour():
    assert tokens("later late😍 x", Tokenizer(["late", "##r"])) == ["late", "##r", "late", "[UNK]", "[UNK]"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('It cost 3.50. "Why?" Odd', 'it cost 3 . 50 . | " why ? " | odd |'),
        ("好。慢！", "好 。 | 慢 ! |"),
        ("no marks\nhere\n\n\nnext", "no marks here | next |"),
        ("  \n\n ", "[PAD]"),
    ],
)
def test_sentences(text, expected):
    assert " ".join(tokens(text, sentences=True)).replace("[END]", "|") == expected


@pytest.mark.parametrize("sentences", [False, True])
def test_cuts_are_flagged_and_broken_text_survives(sentences):
    texts = tf.constant([b"a", b"a a a a a", b" " * 100 + b"a", b"", b"\xff\x00 a"])
    ids, cut = Tokenizer(["a"], max_tokens=4, sentences=sentences).tokenize(texts)
    assert cut.numpy().tolist() == [False, True, True, False, False]
    assert ids[1].numpy().tolist() == [4] * 4
    assert 4 in ids[4]


def test_saves_inside_a_model(tmp_path):
    model = keras.Sequential([keras.Input((), dtype="string"), Tokenizer(["é", "b"], max_tokens=2)])
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras")(tf.constant(["B é b"])).numpy().tolist() == [[5, 4]]


def test_a_word_needs_two_distinct_texts_and_enough_occurrences():
    texts = ["secret shared", "SECRET  shared", "shared often often", "often"]
    assert learn_vocabulary(texts, pieces=False) == ["often", "shared"]
    assert learn_vocabulary(texts, pieces=False, min_count=3) == ["often"]


def test_counting_forgets_rare_words_to_bound_memory(monkeypatch):
    monkeypatch.setattr(survey, "MAX_COUNTED_WORDS", 50)
    found = survey_texts([f"common w{chunk}x{row}" for row in range(30)] for chunk in range(10))
    assert len(found.texts_with) <= 50
    assert found.texts_with["common"] == len(np.unique(found.fingerprints)) == 300


def test_pretrained_pieces_stand_in_for_rare_words_unless_they_are_mere_letters():
    found = survey_texts([["lateness поздно", "поздно: lateness", "lately " * 20, "lately"]])
    vocabulary = choose_vocabulary(found, ["late", "##ness", "##ly"])
    assert {"lateness", "поздно", "lately"} & set(vocabulary) == {"поздно", "lately"}
