"""What training, prediction and the export ask of any tokeniser."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_mvn.text.markup import is_html
from keras_mvn.text.normalization import MAX_BYTES_PER_TOKEN, readable_start
from keras_mvn.text.pieces import Pieces, split_pieces
from keras_mvn.text.rules import Rules


class BaseTokenizer(keras.layers.Layer):
    """Turns `(batch,)` strings into `(batch, steps)` int32 ids, padded with 0.

    Args:
        tokens: The tokens in id order.
        max_tokens: Tokens after this many are dropped.
        rules: How texts are normalised. They are saved with the layer.
    """

    sentences = False

    def __init__(self, tokens: Sequence[str], max_tokens: int, rules: Rules, **kwargs: object) -> None:
        super().__init__(**kwargs)
        if max_tokens < 1:
            raise ValueError(f"`max_tokens` must be at least 1, got {max_tokens}.")
        # One string, since Keras inspects each item of a list whenever it saves, loads or exports a layer.
        self._lines = "\n".join(tokens)
        if "" in tokens or self._lines.count("\n") >= len(tokens):
            raise ValueError("`vocabulary` has a token that is empty or holds a line break.")
        self.vocabulary_size = len(tokens)
        self.max_tokens, self.rules = max_tokens, rules
        self.built = True
        self.supports_jit = False  # XLA has no string ops.

    @property
    def survey_rules(self) -> Rules:
        """The rules under which this model's training texts were counted and fingerprinted."""
        return self.rules

    def get_vocabulary(self) -> list[str]:
        """The tokens in id order."""
        return self._lines.split("\n")

    def _ids(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The ids of texts that are already free of markup and within the byte limit."""
        raise NotImplementedError

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """The ids of all that lies within each text's byte limit, which may be more than `max_tokens`."""
        return self.tokenize_uncut(texts)[0]

    def portable(self) -> dict[str, Any] | None:
        """The JSON definition of an equal `runtime.tokenizer.PortableTokenizer`, or None if there can be none."""
        return None

    def tokenize(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Each text's ids, and whether the length limit cut it."""
        ids, cut = self.tokenize_uncut(texts)
        return ids[:, : self.max_tokens], cut

    def tokenize_uncut(self, texts: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """As `tokenize`, for a caller that drops the ids past `max_tokens` itself."""
        starts, too_many_bytes = readable_start(texts, self.max_tokens, self.rules)
        ids = self._ids(starts)
        return ids, too_many_bytes | (ids.row_lengths() > self.max_tokens)

    def find_words(self, texts: tf.Tensor) -> Pieces:
        """The first `max_tokens` words of each text, for explanations. `texts` must be `well_formed`."""
        rules, markup = self.rules, self.rules.markup
        starts = tf.strings.substr(texts, 0, self.max_tokens * MAX_BYTES_PER_TOKEN, unit="UTF8_CHAR")
        if markup is None:
            found = _matches(starts, rules.word, rules.gap)
        else:
            pages = tf.strings.substr(texts, 0, markup.max_bytes, unit="UTF8_CHAR")
            html = is_html(pages, markup)
            plain = _matches(tf.where(html, "", starts), rules.word, rules.gap)
            shown = _matches(tf.where(html, pages, ""), rules.word, f"{markup.tag}|{rules.gap}")
            found = plain.followed_by(shown)
        return found.where(found.places() < self.max_tokens)

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        ids, _ = self.tokenize(tf.reshape(texts, (-1,)))
        return ids.to_tensor(shape=tf.stack([ids.nrows(), tf.maximum(tf.reduce_max(ids.row_lengths()), 1)]))

    def compute_output_spec(self, texts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((texts.shape[0], None), "int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "max_tokens": self.max_tokens, "rules": self.rules.to_json()}


def _matches(texts: tf.Tensor, word: str, gap: str) -> Pieces:
    found = split_pieces(texts, f"{gap}|{word}", "(?s).*")
    return found.where(~tf.strings.regex_full_match(found.values, gap))
