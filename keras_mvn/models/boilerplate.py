"""Dropping the greetings, signatures, footers and quoted replies around a message, before either stage reads it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_mvn.layers.common import Tensor
from keras_mvn.layers.ngram_keys import is_pair, pack_pairs
from keras_mvn.text import BaseTokenizer, portable
from keras_mvn.text.markup import remove_markup
from keras_mvn.text.normalization import CONTINUATION
from keras_mvn.text.pieces import Pieces, split_pieces
from keras_mvn.text.string_ops import change_where, contains, well_formed

# A block is a run of quoted lines, or a line with those that continue it: wrapped text and the items of a list.
_REST, _BREAK = r"[^\r\n]*", r"(?:\r\n|[\r\n])"
_ITEM = r" *(?:[-*•]|[0-9]{1,2}[.)]) "
BLOCK = rf">{_REST}(?:{_BREAK}>{_REST})*|[^\s\p{{Z}}]{_REST}(?:{_BREAK}(?:[\p{{Ll}}]|{_ITEM}){_REST})*"
# An unusually long text of one block may be a mail that lost its line breaks, so each sentence becomes a block.
SENTENCE = r"[^\s\p{Z}](?:[^.?!。？！]|[.?!]+[^ .?!])*[.?!。？！]*"
# Each matches a whole block. They are marks of layout, so they hold in any language.
MARKS = {
    "quoted": "(?s)>.*",
    "rule": "(?s)[-_=*#—]{2}.*",
    "asks": "(?s).*[?？؟].*",
    "opens": r"(?s).*[,:，：][\s]*",  # A greeting, a sign-off, or the line that introduces a quotation.
}
# The blocks after this many share the fate of the last one, and a block is judged by its start.
MAX_BLOCKS, JUDGED_CHARACTERS = 64, 600
SHORT_WORDS, FULL_WORDS = 5, 12
# Known word pairs are bits in a table, which is far smaller than their keys. Few slots are taken by chance.
BITS_PER_PAIR, SPARE_BITS = 16, 100_003

# From `benchmarks/boilerplate_weights.py`. `Boilerplate.log_odds` says what each is the weight of.
WEIGHTS = {
    "bias": -1.3,
    "familiar": 1.4,
    "length": 1.7,
    "quoted": -3.5,
    "rule": -3.4,
    "asks": 2.6,
    "opens": -2.5,
    "later": 1.2,
    "read": -3.4,
    "later_and_long": -1.2,
    "after_mark": -0.8,
    "after_short": -2.5,
}


@dataclass(frozen=True)
class BoilerplateSettings:
    """What a model saves about its training texts, and the weights and patterns that it was made with.

    Attributes:
        known_pairs: The fraction of a new text's word pairs that the model is expected to know.
        spread: The standard deviation of the number that it knows, over the root of the text's length.
        long_text: A number of words that few training texts exceed.
        most_characters: A text of one block that is longer than this is split into sentences.
        threshold: The log-odds below which a block is dropped.
    """

    known_pairs: float
    spread: float
    long_text: float
    most_characters: int = 2**30
    threshold: float = 0.0
    weights: Mapping[str, Any] = dataclasses.field(default_factory=lambda: dict(WEIGHTS))
    block: str = BLOCK
    sentence: str = SENTENCE
    marks: Mapping[str, str] = dataclasses.field(default_factory=lambda: dict(MARKS))


class KnownPairs:
    """Tells which pairs of whole words are among the n-gram `keys`, give or take a few that collide with them.

    A word that is spelled in pieces is in no known pair, because the pairs of short pieces are known in any text.
    """

    def __init__(self, keys: np.ndarray, vocabulary: list[str]) -> None:
        self._starts_word = np.array([not token.startswith(CONTINUATION) for token in vocabulary], np.uint8)
        pairs = keys[is_pair(keys)]
        self.size = BITS_PER_PAIR * len(pairs) + SPARE_BITS
        bits = np.zeros(self.size, bool)
        bits[pairs % self.size] = True
        self._bytes = np.packbits(bits)

    def slots(self, ids: Tensor) -> Tensor:
        """The slot of the pair that ends at each of `ids[1:]`."""
        ids = tf.cast(ids, tf.int64)
        return tf.cast(pack_pairs(ids[:-1], ids[1:]) % self.size, tf.int32)

    def count(self, ids: Tensor, lengths: Tensor, trusted: Tensor = 1) -> tuple[Tensor, Tensor]:
        """Each text's number of known pairs, and of words.

        Args:
            ids: All texts' ids end to end, with a 0 before each text.
            lengths: Each text's number of ids.
            trusted: 0 for each of the `slots` whose pair is to count as unknown, else 1.
        """
        slots, bits_of_byte = self.slots(ids), np.unpackbits(np.arange(256, dtype=np.uint8)).astype(np.int32)
        is_key = tf.gather(bits_of_byte, tf.cast(tf.gather(self._bytes, slots // 8), tf.int32) * 8 + slots % 8)
        starts = tf.cast(tf.gather(self._starts_word, tf.pad(ids, [[0, 1]])), tf.int32)
        ends = tf.cumsum(lengths + 1) - 1

        def by_text(values: Tensor) -> Tensor:
            so_far = tf.cumsum(tf.pad(values, [[1, 0]]))
            return tf.cast(tf.gather(so_far, ends) - tf.gather(so_far, ends - lengths), tf.float32)

        return by_text(is_key * trusted * starts[:-2] * starts[1:-1] * starts[2:]), by_text(starts[1:-1])


class Boilerplate(keras.layers.Layer):
    """Maps `(batch,)` strings to the same strings without their boilerplate.

    A text of several lines is split into blocks. A logistic regression judges each by its layout, its place, and how
    many of its word pairs the model knows. The likeliest block always stays. `TextModel` makes this layer from its
    settings, and `runtime.boilerplate` does the same splitting and joining around the ONNX form of `keeps`.

    Args:
        tokenizer: The fast stage's tokeniser. Its rules must remove markup.
        keys: The keys of the model's n-gram branch.
        settings: What was learnt from the training texts.
    """

    def __init__(self, tokenizer: BaseTokenizer, keys: np.ndarray, settings: BoilerplateSettings) -> None:
        super().__init__(name="boilerplate")
        assert tokenizer.rules.markup is not None
        # The method alone, so that Keras does not take the tokeniser for a sublayer.
        self._tokenize, self._markup = tokenizer.tokenize, tokenizer.rules.markup
        self.pairs, self.settings = KnownPairs(keys, tokenizer.get_vocabulary()), settings
        self.built, self.supports_jit = True, False

    def call(self, texts: Tensor) -> Tensor:
        return self.remove(texts)

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(texts.shape, "string")

    def remove(self, texts: Tensor) -> Tensor:
        """The texts without their boilerplate. One that has none stays exactly as it is."""
        texts = tf.reshape(texts, (-1,))
        may_have_blocks = contains(texts, [r"[\r\n]", self._markup.evidence]) | self._is_long(texts)
        return change_where(texts, may_have_blocks, self._remove, inline=False)

    def _is_long(self, texts: Tensor) -> Tensor:
        return tf.strings.length(texts, unit="UTF8_CHAR") > self.settings.most_characters

    def _remove(self, texts: Tensor) -> Tensor:
        blocks, by_sentence = self.blocks(texts)
        keeps = self.keeps(**self.inputs(blocks), by_sentence=by_sentence)
        places = tf.minimum(blocks.places(), MAX_BLOCKS - 1)
        kept = blocks.where(tf.gather_nd(keeps, tf.stack([blocks.rows(), places], axis=1)))
        # The tokenisers remove markup again, so what looks like it must be escaped.
        joined = tf.strings.unsorted_segment_join(kept.values, kept.rows(), tf.size(texts), separator="\n")
        escaped = tf.strings.regex_replace(tf.strings.regex_replace(joined, "&", "&amp;"), "<", "&lt;")
        return tf.where(kept.counts() < blocks.counts(), escaped, texts)

    def blocks(self, texts: Tensor) -> tuple[Pieces, Tensor]:
        """The blocks of each text, without markup, and whether they are sentences."""
        shown = well_formed(tf.strings.substr(remove_markup(texts, self._markup), 0, self._markup.max_bytes))
        by_sentence = self._is_long(shown) & (_matches(shown, self.settings.block).counts() == 1)
        lines = _matches(tf.where(by_sentence, "", shown), self.settings.block)
        sentences = _matches(tf.where(by_sentence, shown, ""), self.settings.sentence)
        return lines.followed_by(sentences), by_sentence

    def inputs(self, blocks: Pieces) -> dict[str, Tensor]:
        """The arguments of `log_odds` that describe the blocks."""
        judged = blocks.where(blocks.places() < MAX_BLOCKS)
        starts = tf.strings.substr(judged.values, 0, JUDGED_CHARACTERS, unit="UTF8_CHAR")
        ids, _ = self._tokenize(starts)
        marks = [tf.strings.regex_full_match(starts, pattern) for pattern in self.settings.marks.values()]
        numbers = judged.ragged(tf.range(tf.size(starts)) + 1)
        return {
            "ids": tf.concat([tf.zeros((ids.nrows(), 1), tf.int32), ids], axis=1).values,
            "lengths": tf.cast(ids.row_lengths(), tf.int32),
            "marks": tf.cast(tf.stack(marks, axis=1), tf.float32),
            "grid": numbers.to_tensor(shape=tf.stack([-1, tf.maximum(tf.reduce_max(judged.counts()), 1)])),
        }

    def keeps(self, **inputs: Tensor) -> Tensor:
        """Whether to keep each block, given the arguments of `log_odds`."""
        odds = self.log_odds(**inputs)
        return odds >= tf.minimum(tf.reduce_max(odds, axis=1, keepdims=True), self.settings.threshold)

    def log_odds(self, ids: Tensor, lengths: Tensor, marks: Tensor, grid: Tensor, by_sentence: Tensor) -> Tensor:
        """The log-odds that each block is part of the message, in the shape of `grid`.

        Args:
            ids: All blocks' ids end to end, with a 0 before each block.
            lengths: Each block's number of ids.
            marks: For each block, 1 for each of `MARKS` that it has.
            grid: A row for each text, with the numbers of its blocks. They count from 1, and 0 is padding.
            by_sentence: For each text, whether its blocks are sentences. Their place then says nothing.
        """
        settings, weight = self.settings, self.settings.weights
        known, words = (_in_grid(counts, grid) for counts in self.pairs.count(ids, lengths))
        marked = {name: _in_grid(marks[:, place], grid) for place, name in enumerate(settings.marks)}

        # First each block by itself. `familiar` is how far its known pairs exceed those expected, in deviations.
        familiar = (known - settings.known_pairs * words) / (settings.spread * tf.sqrt(tf.maximum(words, 1)))
        own = {
            "familiar": tf.clip_by_value(familiar, -6.0, 1.0),
            "length": tf.math.log(tf.clip_by_value(words, 1.0, FULL_WORDS)),
            **marked,
        }
        alone = weight["bias"] + sum(weight[name] * value for name, value in own.items())

        # Then by what came before it. Once the message has begun, a mark or a short line tends to end it.
        is_message = tf.sigmoid(alone)
        later = _any_before(is_message)
        has_mark = tf.maximum(marked["quoted"], marked["rule"])
        in_context = {
            "later": later,
            "read": tf.math.log(1 + _sum_before(is_message * words) / settings.long_text),
            "later_and_long": later * tf.math.log(1 + words / settings.long_text),
            "after_mark": _any_before(later * has_mark),
            "after_short": _any_before(later * tf.cast(words < SHORT_WORDS, tf.float32)),
        }
        context = sum(weight[name] * value for name, value in in_context.items())
        return tf.where(grid > 0, alone + context * (1 - tf.cast(by_sentence[:, None], tf.float32)), -1e9)

    def portable(self) -> dict[str, Any]:
        """What `runtime.boilerplate` needs besides the graph of `keeps`."""
        return {
            "block": portable.spell_out(self.settings.block),
            "sentence": portable.spell_out(self.settings.sentence),
            "most_characters": self.settings.most_characters,
            "marks": list(map(portable.spell_out, self.settings.marks.values())),
            "max_blocks": MAX_BLOCKS,
            "judged_characters": JUDGED_CHARACTERS,
        }


def _matches(texts: Tensor, pattern: str) -> Pieces:
    return split_pieces(texts, rf"{pattern}|[\s\p{{Z}}]+", r"(?s)[^\s\p{Z}].*")


def _in_grid(values: Tensor, grid: Tensor) -> Tensor:
    return tf.gather(tf.pad(values, [[1, 0]]), grid)


def _sum_before(values: Tensor) -> Tensor:
    return tf.cumsum(values, axis=1) - values


def _any_before(probabilities: Tensor) -> Tensor:
    return tf.minimum(_sum_before(probabilities), 1.0)
