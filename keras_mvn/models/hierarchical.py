"""The networks that read sentences: that of Xu et al. (2020), and two of its comparisons."""

from typing import ClassVar

import keras
from keras import ops

from keras_mvn.config import Pooling
from keras_mvn.layers import DistinctTokens, GroupedPooling, HierarchicalEncoder, SentenceSplitter, TokenDropout
from keras_mvn.layers.common import Tensor, register, stated_mode
from keras_mvn.models.multi_binary import MultiBinaryObjective
from keras_mvn.models.network import Network
from keras_mvn.text.normalization import RESERVED_TOKENS, SENTENCE_END


class SentenceNetwork(Network):
    """Token ids, with an end mark after each sentence, to sentence encodings. A subclass classifies them."""

    arguments: ClassVar[tuple[str, ...]] = (*Network.arguments, "max_sentences", "max_words", "lstm_dim", "context_dim")
    reads_sentences = True

    def make_encoder(self, groups: int, pooling: Pooling) -> None:
        settings, end_id = self.settings, RESERVED_TOKENS.index(SENTENCE_END)
        self.splitter = SentenceSplitter(end_id, settings.max_words, settings.max_sentences, name="sentences")
        self.distinct_tokens = DistinctTokens(name="distinct_tokens")
        self.token_dropout = TokenDropout(settings.token_dropout, name="mask")
        self.encoder = HierarchicalEncoder(groups, settings.lstm_dim, settings.context_dim, pooling, name="encoder")

    def encode(self, ids: Tensor, training: bool | None = None) -> tuple[Tensor, Tensor]:
        """The `(batch, sentences, groups, 2 * lstm_dim)` encodings, and their mask."""
        sentences = self.splitter(ids)
        # Unread tokens become padding, so that nothing is computed for them.
        ids = ops.where(ops.greater(sentences, 0), ids, 0)
        tokens, positions = self.distinct_tokens(ids)
        mask = self.token_dropout(ids, **stated_mode(training))
        return self.encoder(self.embedding(tokens), sentences, positions, mask=mask, **stated_mode(training))

    def unread(self, ids: Tensor) -> Tensor:
        return self.splitter.unread(ids)


@register
class HierarchicalAttentionNetwork(SentenceNetwork):
    """One hierarchical encoder, whose words and sentences are pooled by attention, mean or max (Yang et al., 2016).

    >>> HierarchicalAttentionNetwork(vocabulary_size=100, num_classes=3, pooling="max").output_shape
    (None, 3)
    """

    architecture = "han"
    arguments = (*SentenceNetwork.arguments, "pooling")

    def make_layers(self) -> None:
        settings = self.settings
        self.make_encoder(1, settings.pooling)
        self.sentence_pooling = GroupedPooling(settings.pooling, settings.context_dim, name="sentence_pooling")
        self.dropout = keras.layers.Dropout(settings.dropout, name="dropout")
        self.scores = keras.layers.Dense(self.num_classes, name="logits")

    def logits(self, ids: Tensor) -> Tensor:
        encodings, mask = self.encode(ids)
        return self.scores(self.dropout(ops.squeeze(self.sentence_pooling(encodings, mask=mask), axis=1)))


@register
class AdversarialMultiBinaryNetwork(MultiBinaryObjective, SentenceNetwork):
    """A hierarchical encoder, an attention and a binary classifier for each class, trained against a discriminator.

    >>> model = AdversarialMultiBinaryNetwork(vocabulary_size=100, num_classes=3, lstm_dim=8)
    >>> tuple(model.attention([[7, 8, 2, 9, 2]])["adversarial"].shape)
    (1, 3, 2)
    """

    architecture = "amb"
    arguments = (*SentenceNetwork.arguments, *MultiBinaryObjective.objective_arguments)

    def make_layers(self) -> None:
        self.make_encoder(self.num_classes, "attention")
        self.heads = self.make_heads(context_dim=self.settings.context_dim, dropout=self.settings.dropout)

    def logits(self, ids: Tensor) -> Tensor:
        encodings, mask = self.encode(ids)
        return self.heads(encodings, mask=mask)

    def token_attention(self, ids: Tensor) -> dict[str, Tensor]:
        """A sentence's weight is shared among its tokens."""
        attention = self.attention(ids)
        members = ops.one_hot(self.splitter(ids) - 1, ops.shape(attention["class_specific"])[2], axis=1)
        shares = members / ops.maximum(ops.sum(members, axis=2, keepdims=True), 1)
        return {kind: ops.matmul(weights, shares) for kind, weights in attention.items()}


@register
class MultiBinaryNetwork(AdversarialMultiBinaryNetwork):
    """The same without the adversary and the orthogonality term.

    >>> MultiBinaryNetwork(vocabulary_size=100, num_classes=3, lstm_dim=8).logged_terms
    ('class_loss', 'binary_loss')
    """

    architecture = "mb"
    adversarial = False
