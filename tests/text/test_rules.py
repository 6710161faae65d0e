import base64
import random
import uuid

import keras
import pytest
import tensorflow as tf
import tensorflow_text as tf_text

from keras_mvn.text import Tokenizer, learn_vocabulary
from keras_mvn.text.markup import remove_markup
from keras_mvn.text.normalization import as_strings, normalize, split_words, well_formed
from keras_mvn.text.rule_sets import default_rules, format_1_rules
from tests.text.odd_texts import every_character, odd_texts

STYLE = "<style>" + "td.wide > p { color: red }\n" * 200 + "</style>"


def shown(text):
    return remove_markup(tf.constant([text]), default_rules().markup)[0].numpy().decode()


def words(text):
    return b" ".join(split_words(normalize(tf.constant([text]), 512))[0].numpy()).decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<html><body><div style="a:b">My <b>c</b>ard</div></body></html>', "My card"),
        ("<P ALIGN=center>one<BR>two</P> <p>three", "one\ntwo\n\nthree"),
        ("<table><tr><td nowrap>a</td><td>b</td></tr></table>", "a  b"),
        (f"<!DOCTYPE html><head><title>Mail</title>{STYLE}</head><header>late</header>", "late"),
        ('<script type="x">if (a<b) s = "</div>"</script>late<!-- <b>note</b> -->', "late"),
        ("<!--[if mso]><xml>x</xml><![endif]--><!--[if !mso]><!-->late<o:p></o:p><!--<![endif]-->", "late"),
        ("<a href='x?a=1&b=2' title=\"a > b\">link</a><img src=x.png>", "link"),
        ("I can`t pay<br>and don`t know why", "I can`t pay\nand don`t know why"),
        ("<p>Map<K, V>, List<Object> and a<b or c>d</p>", "Map<K, V>, List<Object> and a<b or c>d"),
        ("<code>&lt;b&gt;x&lt;/b&gt;</code>", "<b>x</b>"),
        ("R&amp;D caf&eacute; &#233;&#xE9;&#146; &amp;amp; &no; &#9999999;", "R&D café éé’ &amp; &no; \ufffd"),
    ],
)
def test_markup_reads_as_a_browser_shows_it(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "a < b and c > d, or a<b and c>d <3",
        "List<String> and Set<Label> from Jo <jo@example.org> at <https://example.org/a>",
        "The <div> and <p> elements overlap, and my <script> never loads",
        'This fails: `<a href="x">y</a>`',
        "It crashes on\n```html\n<ul><li>x</li></ul>\n```",
        "<dependency><groupId>a</groupId></dependency>",
        "AT&T & co; x&y",
    ],
)
def test_code_and_comparisons_are_no_markup(text):
    assert shown(text) == text


def test_the_byte_limit_counts_what_is_left_after_markup():
    ids, cut = Tokenizer(["late"], max_tokens=4).tokenize(tf.constant([STYLE + "late", "<p>" + "late " * 20]))
    assert ids.to_list() == [[4], [4] * 4]
    assert cut.numpy().tolist() == [False, True]


@pytest.mark.parametrize(
    "secret",
    [
        *(mark.join(["4111", "1111", "1111", "1111"]) for mark in ("/", "–", " – ", " / ", "\u00a0", ",", "*", "\n")),
        *("555) 013-4567", "49 (0)30 1234", "0221/12 34 56", "555/013/4567", "555/0134", "06/12/34/56/78"),
        *("５５５０１３４５６７", "٥٥٥٠١٣٤٥٦٧", "jo&#64;example.org", "4111<b> 1111</b>"),
        *("sk_test_Zq8LmWvTrXpKdNcHbGyAeUsJ", "Tr0ub4dor", "KqPwzRtVbNmXa/L7QHEWS/cVbNmAsDfGhJkLpOiU"),
    ],
)
def test_private_data_is_hidden_whole(secret):
    assert words(f"mine is {secret} thanks") == "mine is PRIVATE thanks"


def test_random_keys_are_hidden_whole():
    generator = random.Random(0)
    keys = [base64.urlsafe_b64encode(generator.randbytes(30)).decode() for _ in range(300)]
    keys += [str(uuid.UUID(int=generator.getrandbits(128))) for _ in range(300)]
    hidden = tf.strings.strip(normalize(tf.constant(keys), 512)).numpy() == b"PRIVATE"
    assert hidden.mean() > 0.99


@pytest.mark.parametrize(
    "text",
    [
        "on 01/15/2024 10:30, 2024/01/15 or in 2023/2024",
        "$1,299.99 (2024), 1299 (2024) or 24/7",
        "iPhone15ProMax, WH-1000XM4, RTX4090Ti, SM-G991B, x86_64, H2SO4",
        "Datenschutzgrundverordnung example.org/2024/why-my-parcel-was-late-for-10-days",
    ],
)
def test_dates_prices_and_model_names_stay(text):
    assert "PRIVATE" not in words(text)


def test_an_address_spares_the_chinese_around_it():
    assert words("写信jo@example.org谢谢") == "写 信 PRIVATE 谢 谢"


def test_control_characters_separate_words():
    assert learn_vocabulary(["a\0b\x11c", "c b a"], pieces=False) == ["a", "b", "c"]


def test_format_1_rules_equal_the_ops_that_they_replace():
    texts = tf.concat([as_strings(every_character(50) + odd_texts(3000)), [b"A\xffB \xe2\x82 \xc3"]], axis=0)
    alone = r"[\p{So}\x{1F3FB}-\x{1F3FF}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
    private = r"[\pL\pN._%+-]+@[\pL\pN-]+(?:\.[\pL\pN-]+)+|\d(?:[ .-]{0,3}\d){6,}"
    folded = tf.strings.regex_replace(tf_text.case_fold_utf8(tf.strings.substr(texts, 0, 480)), alone, r" \0 ")
    expected = tf.strings.regex_replace(folded, private, " PRIVATE ")
    assert normalize(texts, 30, format_1_rules()).numpy().tolist() == expected.numpy().tolist()


def test_a_layer_keeps_its_rules_and_one_saved_without_them_gets_those_of_format_1(tmp_path):
    config = Tokenizer(["a"]).get_config()
    assert Tokenizer.from_config(config).rules == default_rules()
    del config["rules"]
    keras.Sequential([keras.Input((), dtype="string"), Tokenizer.from_config(config)]).save(tmp_path / "old.keras")
    ids = keras.saving.load_model(tmp_path / "old.keras")(tf.constant(["<a>A</a>"]))
    assert ids.numpy().tolist() == [[1, 4, 1, 4, 1, 1, 4, 1]]


def test_words_for_explanations_point_past_markup():
    texts = [f"{STYLE}<p class=x>Don&#39;t call&nbsp;555/013/4567, caf&eacute;</p>", "a <div> &amp;"]
    found = Tokenizer(["a"], max_tokens=8).find_words(well_formed(tf.constant(texts)))
    expected = [["Don&#39;t", "call", "555/013/4567", ",", "caf&eacute;"], ["a", "<", "div", ">", "&amp;"]]
    spans = zip(texts, found.ragged(found.starts).to_list(), found.ragged(found.ends).to_list(), strict=True)
    assert [[text[a:b] for a, b in zip(starts, ends, strict=True)] for text, starts, ends in spans] == expected
