import random

import keras
import numpy as np
import pandas as pd
import pytest

from keras_mvn import TextClassifier
from keras_mvn.export.graph.serving_graph import TextModelGraph
from keras_mvn.export.onnx_model import convert
from keras_mvn.runtime import OnnxPredictor
from keras_mvn.text.normalization import as_strings
from keras_mvn.training.boilerplate import learn_boilerplate
from keras_mvn.training.corpus import Texts
from tests.conftest import EXAMPLES
from tests.text.odd_texts import odd_texts

TICKETS = pd.read_csv(EXAMPLES / "tickets.csv").text.tolist()
MESSAGE = "I was charged twice for my order and I would like a refund."
FOOTER = (
    "Confidentiality notice: unauthorised recipients must destroy this transmission forthwith, without retaining, "
    "copying or disclosing whatever privileged material appears herein, under penalty of applicable law."
)
WRAPPINGS = [
    "Hi,\n\n{}\n\nThanks,\nJo",
    "{}\r\n-- \r\nJo Doe\r\nAcme Ltd\r\n\r\n" + FOOTER,
    "{}\n\nOn 3 May, Shop wrote:\n> Thanks for your order.\n> It is on its way.",
    "> Can we help with anything else\n\n{}",
    "<div>Guten Tag,</div><p>{}</p><p>Sent from Mail</p><hr><small>" + FOOTER + "</small>",
    "{}\n\nRegards\n" + "Jo Doe\n" * 100,
]


@pytest.fixture(scope="module")
def model(model_file):
    return TextClassifier.load(model_file).keras_model


def removed(model, texts):
    return [text.decode() for text in model.boilerplate.remove(as_strings(texts)).numpy()]


def test_only_the_message_is_left(model):
    assert removed(model, [wrapping.format(MESSAGE) for wrapping in WRAPPINGS]) == [MESSAGE] * len(WRAPPINGS)


def test_a_text_without_boilerplate_stays_exactly_as_it_is(model):
    texts = [
        *("", "\n\n", "Thanks,\n", "> only a quotation", "<p>Is it &lt;b&gt;?</p>", FOOTER),
        f"{MESSAGE}\n\nCan you put it back on my card?",
        "I am sending back\ntwo of the items:\n- grey hoodie\n2. Belt",
    ]
    assert removed(model, texts) == texts


def test_what_is_left_is_not_taken_for_markup_again(model):
    message = "The page shows &lt;b&gt;x&lt;/b&gt; and &amp;amp; in my order."
    wrapped, alone = f"<p>Hi,</p><p>{message}</p>", f"<p>{message}</p>"
    assert model.tokenizer(as_strings(removed(model, [wrapped]))).numpy().tolist() == (
        model.tokenizer(as_strings([alone])).numpy().tolist()
    )


def test_keras_the_serving_graph_and_the_runtime_agree(model, model_file):
    generator, pieces = random.Random(0), [*TICKETS[:40], *odd_texts(100), FOOTER, "Hi,", "> a", "--", "- b"]
    joiners = ["\n", "\n\n", "\r\n", "\r", " ", "<br>", "\n\u00a0"]
    texts = [wrapping.format(MESSAGE) for wrapping in WRAPPINGS] + [" ".join(TICKETS[:9] + [FOOTER] * 2), "", MESSAGE]
    texts += [generator.choice(joiners).join(generator.choices(pieces, k=generator.randrange(8))) for _ in range(400)]
    expected = keras.saving.load_model(model_file)(as_strings(texts)).numpy()
    np.testing.assert_allclose(expected[: len(WRAPPINGS)], [expected[len(WRAPPINGS) + 2]] * len(WRAPPINGS), atol=1e-5)
    np.testing.assert_allclose(TextModelGraph(model).answer(as_strings(texts)).probabilities, expected, atol=1e-5)
    runtime = OnnxPredictor(convert(model, list(map(str, range(expected.shape[1])))))
    np.testing.assert_allclose(runtime.predict(texts).probabilities, expected, atol=1e-5)


def test_explanations_point_into_the_original_text_and_spare_its_boilerplate(model_file):
    text = f"Hi,\n\n{MESSAGE}\n\nThanks,\nJo\n\n{FOOTER}"
    (explanation,) = TextClassifier.load(model_file).explain([text])
    assert all(text[word.start : word.end] == word.text for word in explanation.words)
    inside = np.array([5 <= word.start < 5 + len(MESSAGE) for word in explanation.words])
    scores = np.abs([word.score for word in explanation.words])
    assert scores[~inside].sum() < 0.1 * scores[inside].sum()


def test_the_training_texts_decide_how_much_is_dropped(model):
    def learnt(texts):
        stored = Texts([texts])
        return learn_boilerplate(stored, stored.tokenized(model.tokenizer), np.arange(len(texts)), model.ngrams.keys)

    assert learnt([text for text in TICKETS if "\n" not in text]).threshold == 0
    assert learnt([f"Urgent:\n{text}\nSent by Jo" for text in TICKETS]).threshold < -2
    assert learnt(["\n\n".join(TICKETS[start : start + 10]) for start in range(0, 300, 10)]) is None
