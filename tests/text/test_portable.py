"""The tokeniser on the `tokenizers` library gives the ids of the Keras layer."""

import base64
import io
import json
import multiprocessing
import pickle
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from keras_mvn.runtime.tokenizer import PortableTokenizer
from keras_mvn.text import Tokenizer, encoder_rules
from keras_mvn.text.encoder_tokenizer import BytePairTokenizer, SentencePieceTokenizer, WordPieceTokenizer
from keras_mvn.text.normalization import as_strings, well_formed
from keras_mvn.text.rule_sets import format_1_rules
from tests.conftest import EXAMPLES
from tests.encoders import tiny
from tests.text.odd_texts import CHARACTERS, every_character, odd_texts

TICKETS = pd.read_csv(EXAMPLES / "tickets.csv").text.tolist()
LETTERS = [character for character in CHARACTERS[0x21:0x3100] if character.isprintable()] + ["退", "😀", "가"]
SPELLING = [*LETTERS, *(f"##{letter}" for letter in LETTERS), "the", "card"]
WORDS = ["the", "card", "my", "order"]


def sentence_pieces(max_tokens):
    sentencepiece = pytest.importorskip("sentencepiece")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TICKETS, "é ガ 가 ß 退 <s> # " * 50]),
        model_writer=model,
        vocab_size=300,
        minloglevel=2,
    )
    tokens = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).id_to_piece(list(range(300)))
    content = base64.b64encode(model.getvalue()).decode()
    return SentencePieceTokenizer(tokens[::-1], max_tokens, encoder_rules(), model=content)


def byte_pairs(max_tokens):
    pytest.importorskip("keras_hub")
    tokens, model, _ = tiny.byte_pairs(WORDS)
    return BytePairTokenizer(list(dict.fromkeys(tokens)), max_tokens, merges="\n".join(model["merges"]))


KINDS = {
    "default": lambda limit: Tokenizer(SPELLING, limit),
    "format 1": lambda limit: Tokenizer(SPELLING, limit, rules=format_1_rules()),
    "uncased": lambda limit: WordPieceTokenizer(
        ["[UNK]", *SPELLING], limit, encoder_rules(), lowercase=True, strip_accents=True
    ),
    "cased": lambda limit: WordPieceTokenizer(["[UNK]", *SPELLING], limit, lowercase=False, strip_accents=False),
    "byte pairs": byte_pairs,
}


def twin_of(layer):
    return PortableTokenizer(json.loads(json.dumps(layer.portable())))


def assert_equal_ids(layer, texts):
    ids, cut = layer.tokenize(as_strings(texts))
    found = twin_of(layer).encode(texts)
    rows = np.split(found.ids, np.cumsum(found.lengths)[:-1])
    assert [text for text, row, own in zip(texts, ids.to_list(), rows, strict=True) if row != own.tolist()] == []
    assert found.cut.tolist() == cut.numpy().tolist()
    assert (found.ids.dtype, found.lengths.dtype) == (np.int32, np.int32)


@pytest.mark.parametrize("max_tokens", [3, 300])
@pytest.mark.parametrize("kind", KINDS)
def test_odd_texts_get_equal_ids(kind, max_tokens):
    assert_equal_ids(KINDS[kind](max_tokens), TICKETS + odd_texts(1500, seed=max_tokens))


@pytest.mark.parametrize("kind", ["default", "format 1", "uncased"])
def test_every_character_gets_equal_ids(kind):
    texts = every_character(200)
    if kind == "uncased":  # The libraries' versions of Unicode differ on the lower case of the newest Latin letters.
        texts = [re.sub("[\ua7c0-\ua7ef]", "", text) for text in texts]
    assert_equal_ids(KINDS[kind](4096), texts)


def test_sentence_pieces_get_equal_ids():
    # The library drops a combining mark that follows a character which the encoder's table changes.
    unmarked = [text for text in odd_texts(1500) if not any(map(unicodedata.combining, text))]
    assert_equal_ids(sentence_pieces(100), [*TICKETS, *unmarked, "cafe\u0301"])


@pytest.mark.parametrize("kind", ["default", "format 1"])
def test_both_find_the_same_words(kind):
    layer, texts = KINDS[kind](8), TICKETS[:50] + odd_texts(1500)
    expected, twin = layer.find_words(well_formed(as_strings(texts))).ragged().to_list(), twin_of(layer)
    assert [[text[a:b].encode(errors="replace") for a, b in twin.words(text)] for text in texts] == expected


def test_a_hierarchical_tokeniser_has_no_twin():
    assert Tokenizer(WORDS, sentences=True).portable() is None


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_pickles_and_forks():
    twin, texts = twin_of(Tokenizer(WORDS)), TICKETS + odd_texts(200)
    expected = twin.encode(texts).ids.tolist()
    with ThreadPoolExecutor(4) as pool:
        assert all(found.ids.tolist() == expected for found in pool.map(twin.encode, [texts] * 8))
    assert pickle.loads(pickle.dumps(twin)).encode(texts).ids.tolist() == expected
    assert [len(part) for part in twin.encode([])] == [0, 0, 0]

    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=lambda: answers.put(twin.encode(texts).ids.tolist()), daemon=True)
    child.start()
    assert answers.get(timeout=60) == expected
    child.join()
