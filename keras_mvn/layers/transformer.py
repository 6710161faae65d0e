"""The transformer of BERT, DistilBERT, RoBERTa and XLM-RoBERTa: its sizes, its weights and the order of its steps."""

import dataclasses
from collections.abc import Iterator
from typing import Protocol

ATTENTION_INPUTS = ("query", "key", "value")


@dataclasses.dataclass(frozen=True)
class TransformerSpec:
    """Everything about a transformer but the values of its weights.

    Attributes:
        vocabulary_size, positions: The number of rows in the token table and in the position table.
        width, intermediate_width: The size of a token's row between the layers, and inside a feed-forward step.
        num_layers, num_heads: The number of layers, and of attention heads in each.
        start_id, end_id: The encoder's own ids for the marks that surround a text.
        prefix_ids: Tokens that the encoder expects between the start mark and the text, such as e5's `query:`.
        epsilon: What layer normalisation adds to the variance.
        approximate_gelu: Whether the activation is the tanh form of GELU instead of the exact one.
        dropout: The dropout rate for fine-tuning.
    """

    vocabulary_size: int
    positions: int
    width: int
    intermediate_width: int
    num_layers: int
    num_heads: int
    start_id: int
    end_id: int
    prefix_ids: tuple[int, ...] = ()
    epsilon: float = 1e-12
    approximate_gelu: bool = False
    dropout: float = 0.1

    @property
    def opening_ids(self) -> tuple[int, ...]:
        """The tokens that come before each text."""
        return (self.start_id, *self.prefix_ids)

    @property
    def added_tokens(self) -> int:
        """How many tokens the encoder reads besides a text's own."""
        return len(self.opening_ids) + 1

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each weight. Kernels are `(inputs, outputs)`."""
        square = self.width, self.width
        kernels = dict.fromkeys((*ATTENTION_INPUTS, "attention_output"), square)
        kernels |= {
            "intermediate": (self.width, self.intermediate_width),
            "output": (self.intermediate_width, self.width),
        }
        shapes: dict[str, tuple[int, ...]] = {
            "token_table": (self.vocabulary_size, self.width),
            "position_table": (self.positions, self.width),
            "embedding_gamma": (self.width,),
            "embedding_beta": (self.width,),
        }
        for layer in range(self.num_layers):
            for name, shape in kernels.items():
                shapes |= {f"layer_{layer}_{name}_kernel": shape, f"layer_{layer}_{name}_bias": shape[1:]}
            for name in ("attention_output", "output"):
                shapes |= {f"layer_{layer}_{name}_{part}": (self.width,) for part in ("gamma", "beta")}
        return shapes


class Steps[Rows](Protocol):
    """The arithmetic of one batch, in TensorFlow or as ONNX nodes. A `name` is the prefix of the weights to use.

    Rows are packed: a `(tokens, width)` matrix holds all texts end to end, so no product is spent on padding.
    """

    def embed(self) -> Rows:
        """The normalised sum of each token's vector and its position's."""

    def attend(self, rows: Rows, name: str) -> Rows:
        """Multi-head self-attention within each text, without its output projection."""

    def expand(self, rows: Rows, name: str) -> Rows:
        """A dense layer with GELU."""

    def project(self, rows: Rows, residual: Rows, name: str) -> Rows:
        """A dense layer, added to `residual` and normalised."""


def layer_outputs[Rows](steps: Steps[Rows], num_layers: int) -> Iterator[Rows]:
    """The packed rows after each layer of the transformer."""
    rows = steps.embed()
    for layer in range(num_layers):
        name = f"layer_{layer}"
        rows = steps.project(steps.attend(rows, name), rows, f"{name}_attention_output")
        rows = steps.project(steps.expand(rows, f"{name}_intermediate"), rows, f"{name}_output")
        yield rows
