"""Loading a pretrained transformer and its tokeniser, by model-hub name or from a folder."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import tokenizers

from keras_mvn.errors import InputError
from keras_mvn.layers import FrozenEncoder, PretrainedEncoder
from keras_mvn.layers.frozen_encoder import quantize
from keras_mvn.layers.transformer import TransformerSpec
from keras_mvn.models.encoder_files import FAMILIES, read_arrays, read_spec
from keras_mvn.text import encoder_rules, hub
from keras_mvn.text.encoder_tokenizer import (
    BytePairTokenizer,
    EncoderTokenizer,
    SentencePieceTokenizer,
    WordPieceTokenizer,
)

CONFIG, SENTENCE_PIECES = "config.json", "sentencepiece.bpe.model"
FOLDER = f"a model-hub name, or a folder with {CONFIG}, {hub.TOKENIZER} and {hub.WEIGHTS}"
WAY_OUT = f"`encoder` takes {FOLDER}."
FROZEN_WAY_OUT = (
    "Pass `--effort fast` (in Python, `effort='fast'`) to train without an encoder, "
    f"or set `frozen_encoder` to {FOLDER}."
)
# The e5 models were trained with this before each text, and their files do not say so.
E5_NAME, E5_PREFIX = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)", re.IGNORECASE), "query:"


class _Pretrained(NamedTuple):
    tokenizer: EncoderTokenizer
    spec: TransformerSpec
    arrays: dict[str, np.ndarray]


def locate_encoder(source: str) -> Path:
    """The folder of `source`. Only its config is downloaded, so that a wrong name is refused before any slow work."""
    return _locate(source, WAY_OUT)


def load_encoder(source: str, max_tokens: int | None = None) -> tuple[EncoderTokenizer, PretrainedEncoder]:
    """Loads a transformer to fine-tune.

    Args:
        source: A model-hub name or a folder, of the BERT, DistilBERT, RoBERTa or XLM-RoBERTa family.
        max_tokens: The most tokens to read of a text. The encoder's own limit applies in any case.

    Returns:
        The tokeniser, and the `transformer` for a view network.
    """
    with _reading(source, WAY_OUT):
        pretrained = _read(source, max_tokens, WAY_OUT)
        encoder = PretrainedEncoder(pretrained.spec, name="transformer")
        encoder.assign(pretrained.arrays)
    return pretrained.tokenizer, encoder


def load_frozen_encoder(
    source: str, max_tokens: int | None = None, pooled_layers: Sequence[int] | None = None
) -> tuple[EncoderTokenizer, FrozenEncoder]:
    """Loads a transformer that turns texts into embeddings, with its weights in int8.

    Args:
        source, max_tokens: As for `load_encoder`.
        pooled_layers: The layers whose mean rows make the embedding, counted from 1. By default they are the middle
            one, that at five sixths of the depth, and the last.

    Returns:
        The tokeniser, and the encoder of its ids.
    """
    with _reading(source, FROZEN_WAY_OUT):
        pretrained = _read(source, max_tokens, FROZEN_WAY_OUT)
        depth = pretrained.spec.num_layers
        pooled_layers = pooled_layers or sorted({-(-depth * sixths // 6) for sixths in (3, 5, 6)})
        encoder = FrozenEncoder(pretrained.spec, pooled_layers, name="frozen_encoder")
        encoder.assign(quantize(pretrained.arrays))
    return pretrained.tokenizer, encoder


@contextmanager
def _reading(source: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read the encoder {source}: {str(error).rstrip('.')}. {way_out}") from error


def _read(source: str, max_tokens: int | None, way_out: str) -> _Pretrained:
    config = json.loads((_locate(source, way_out) / CONFIG).read_text("utf-8"))
    family = config.get("model_type")
    if family not in FAMILIES:
        raise InputError(f"The encoder {source} is a {family} model. It must be one of {', '.join(FAMILIES)}.")
    folder = _locate(source, way_out, hub.TOKENIZER, hub.WEIGHTS)
    content, tokens = hub.read_tokenizer(folder)
    start_id, end_id = map(tokens.index, ("[CLS]", "[SEP]") if "[CLS]" in tokens else ("<s>", "</s>"))
    spec = read_spec(config, start_id=start_id, end_id=end_id, prefix_ids=_prefix_ids(source, folder))
    limit = spec.positions - spec.added_tokens
    tokenizer = _tokenizer(source, way_out, content, tokens, min(max_tokens or limit, limit))
    return _Pretrained(tokenizer, spec, read_arrays(folder / hub.WEIGHTS, family, spec))


def _locate(source: str, way_out: str, *names: str) -> Path:
    return hub.locate(source, (CONFIG, *names), "encoder", way_out)


def _prefix_ids(source: str, folder: Path) -> tuple[int, ...]:
    if not E5_NAME.search(source):
        return ()
    reference = tokenizers.Tokenizer.from_file(str(folder / hub.TOKENIZER)).compile()
    return tuple(reference.encode(E5_PREFIX, add_special_tokens=False, padding=None, truncation=None).ids)


def _tokenizer(
    source: str, way_out: str, content: dict[str, Any], tokens: list[str], max_tokens: int
) -> EncoderTokenizer:
    shared = tokens, max_tokens, encoder_rules()
    if "merges" in content["model"]:
        merges = (rule if isinstance(rule, str) else " ".join(rule) for rule in content["model"]["merges"])
        return BytePairTokenizer(*shared, merges="\n".join(merges))
    if isinstance(content["model"]["vocab"], list):
        model = (_locate(source, way_out, SENTENCE_PIECES) / SENTENCE_PIECES).read_bytes()
        return SentencePieceTokenizer(*shared, model=base64.b64encode(model).decode())
    lowercase, strip = (content["normalizer"][key] for key in ("lowercase", "strip_accents"))
    return WordPieceTokenizer(*shared, lowercase=lowercase, strip_accents=lowercase if strip is None else strip)
