"""Loading a pretrained transformer and its tokeniser from the model hub's file layout."""

import base64
import json
from pathlib import Path
from typing import Any

import safetensors

from keras_mvn.errors import InputError, import_extra
from keras_mvn.layers import PretrainedEncoder
from keras_mvn.text import hub
from keras_mvn.text.encoder_tokenizer import (
    BytePairTokenizer,
    EncoderTokenizer,
    SentencePieceTokenizer,
    WordPieceTokenizer,
)

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
CONFIG, SENTENCE_PIECES = "config.json", "sentencepiece.bpe.model"
WAY_OUT = f"`encoder` takes a model-hub name, or a folder with {CONFIG}, {hub.TOKENIZER} and {hub.WEIGHTS}."


def locate_encoder(source: str) -> Path:
    return _locate(source, CONFIG)


def load_encoder(source: str, max_tokens: int | None = None) -> tuple[EncoderTokenizer, PretrainedEncoder]:
    """The tokeniser, reading up to `max_tokens` or the encoder's limit, and the `transformer` for a view network."""
    keras_hub = import_extra("keras_hub", "encoder", "An encoder")
    try:
        family = json.loads((locate_encoder(source) / CONFIG).read_text("utf-8")).get("model_type")
        if family not in FAMILIES:
            raise InputError(f"The encoder {source} is a {family} model. It must be one of {', '.join(FAMILIES)}.")
        folder = _locate(source, hub.TOKENIZER, hub.WEIGHTS)
        backbone = keras_hub.models.Backbone.from_preset(str(folder.absolute()))
        if family == "roberta":
            _add_segment_vector(backbone, folder)
        limit = backbone.max_sequence_length - 2
        content, tokens = hub.read_tokenizer(folder)
        tokenizer = _tokenizer(source, content, tokens, min(max_tokens or limit, limit))
        marks = ("[CLS]", "[SEP]") if isinstance(tokenizer, WordPieceTokenizer) else ("<s>", "</s>")
        return tokenizer, PretrainedEncoder(backbone, *map(tokens.index, marks), name="transformer")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read the encoder {source}: {str(error).rstrip('.')}. {WAY_OUT}") from error


def _locate(source: str, *names: str) -> Path:
    return hub.locate(source, names, "encoder", WAY_OUT)


def _add_segment_vector(backbone: Any, folder: Path) -> None:
    """RoBERTa adds one learnt vector to every token, which KerasHub's converter leaves out."""
    with safetensors.safe_open(folder / hub.WEIGHTS, "numpy") as weights:
        for name in weights.keys():  # noqa: SIM118
            if name.endswith("token_type_embeddings.weight"):
                positions = backbone.embeddings.position_embedding.position_embeddings
                positions.assign(positions.numpy() + weights.get_tensor(name)[0])


def _tokenizer(source: str, content: dict[str, Any], tokens: list[str], max_tokens: int) -> EncoderTokenizer:
    if "merges" in content["model"]:
        merges = (rule if isinstance(rule, str) else " ".join(rule) for rule in content["model"]["merges"])
        return BytePairTokenizer(tokens, max_tokens, merges="\n".join(merges))
    if isinstance(content["model"]["vocab"], list):
        model = (_locate(source, SENTENCE_PIECES) / SENTENCE_PIECES).read_bytes()
        return SentencePieceTokenizer(tokens, max_tokens, model=base64.b64encode(model).decode())
    lowercase, strip = (content["normalizer"][key] for key in ("lowercase", "strip_accents"))
    return WordPieceTokenizer(
        tokens, max_tokens, lowercase=lowercase, strip_accents=lowercase if strip is None else strip
    )
