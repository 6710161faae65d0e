"""Tiny random transformers in the model hub's file layout, and their forward pass in NumPy."""

import json
import string

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

from tests.conftest import EXAMPLES

DIM, HEADS, POSITIONS = 16, 2, 130
FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
LAYER = {f"attention.{name}": (DIM, DIM) for name in ("self.query", "self.key", "self.value", "output.dense")}
LAYER |= {"intermediate.dense": (32, DIM), "output.dense": (DIM, 32)}
LAYER |= {"attention.output.LayerNorm": (DIM,), "output.LayerNorm": (DIM,)}
DISTILBERT_NAMES = {
    "encoder.": "transformer.",
    "self.query": "q_lin",
    "self.key": "k_lin",
    "self.value": "v_lin",
    "attention.output.dense": "attention.out_lin",
    "attention.output.LayerNorm": "sa_layer_norm",
    "intermediate.dense": "ffn.lin1",
    "output.dense": "ffn.lin2",
    "output.LayerNorm": "output_layer_norm",
}


def word_pieces(words):
    letters = [*string.ascii_lowercase, *string.digits, *"οδσ"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *string.punctuation, *(f"##{x}" for x in letters), *words]
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    rules = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    return (
        tokens,
        model,
        {"normalizer": {"type": "BertNormalizer", **rules}, "pre_tokenizer": {"type": "BertPreTokenizer"}},
    )


def byte_pairs(words):
    letters = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    merges = dict.fromkeys(
        ["Ġ Ġ", "Ċ Ċ", "' s", *(f"Ġ{word[:n]} {word[n]}" for word in words for n in range(len(word)))]
    )
    tokens = ["<s>", "<pad>", "</s>", *letters, *(rule.replace(" ", "") for rule in merges)]
    splitter = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return tokens, {"type": "BPE", "merges": list(merges)}, {"normalizer": None, "pre_tokenizer": splitter}


def write_encoder(folder, family, layers=1):
    """Writes an encoder of `family` into `folder`. XLM-RoBERTa borrows RoBERTa's tokeniser."""
    words = pd.read_csv(EXAMPLES / "tickets.csv").text.str.findall("[a-z]+").explode().value_counts().index[:300]
    tokens, model, steps = (byte_pairs if "roberta" in family else word_pieces)(words)
    vocabulary = {token: place for place, token in enumerate(dict.fromkeys(tokens))}
    content = {"version": "1.0", "added_tokens": [], **steps, "model": {**model, "vocab": vocabulary}}
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(content))

    size, random = len(vocabulary), np.random.default_rng(0)
    tables = {"word": size, "position": POSITIONS, "token_type": 2 if family == "bert" else 1}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, DIM) for name, rows in tables.items()}
    parts = {"embeddings.LayerNorm": (DIM,), "pooler.dense": (DIM, DIM)}
    parts |= {f"encoder.layer.{layer}.{name}": shape for layer in range(layers) for name, shape in LAYER.items()}
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {
        f"{family.removeprefix('xlm-')}.{stored_name(family, name)}": random.normal(
            name.endswith("Norm.weight"), 1 if "word" in name else 0.2, shape
        ).astype("f")
        for name, shape in shapes.items()
        if family != "distilbert" or "token_type" not in name
    }
    save_file(weights, folder / "model.safetensors")
    if family == "distilbert":
        config = {"dim": DIM, "hidden_dim": 32, "n_layers": layers, "n_heads": HEADS}
    else:
        config = {
            "hidden_size": DIM,
            "intermediate_size": 32,
            "num_hidden_layers": layers,
            "num_attention_heads": HEADS,
        }
    config |= {"model_type": family, "vocab_size": size, "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def stored_name(family, name):
    """What `family` calls the weight that BERT calls `name`."""
    if family == "distilbert":
        for berts, own in DISTILBERT_NAMES.items():
            name = name.replace(berts, own)
    return name


def forward(folder, family, ids):
    """The rows of one text after each layer, start and end marks included."""
    stored = {name.partition(".")[2]: value for name, value in load_file(f"{folder}/model.safetensors").items()}

    def weight(name):
        return stored[stored_name(family, name)]

    def dense(name, x):
        return x @ weight(f"{name}.weight").T + weight(f"{name}.bias")

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weight(f"{name}.LayerNorm.weight") + weight(f"{name}.LayerNorm.bias")

    places = np.arange(len(ids)) + 2 * ("roberta" in family)
    x = weight("embeddings.word_embeddings.weight")[ids] + weight("embeddings.position_embeddings.weight")[places]
    x = norm("embeddings", x if family == "distilbert" else x + weight("embeddings.token_type_embeddings.weight")[0])
    outputs = []
    for layer in range(len({name.split(".")[2] for name in stored if ".layer." in name})):
        at = f"encoder.layer.{layer}"
        query, key, value = (
            dense(f"{at}.attention.self.{name}", x).reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        mixed = softmax(query @ key.swapaxes(1, 2) / np.sqrt(DIM / HEADS), axis=2) @ value
        mixed = dense(f"{at}.attention.output.dense", mixed.swapaxes(0, 1).reshape(len(ids), DIM))
        x = norm(f"{at}.attention.output", x + mixed)
        hidden = dense(f"{at}.intermediate.dense", x)
        x = norm(f"{at}.output", x + dense(f"{at}.output.dense", hidden * (1 + erf(hidden / np.sqrt(2))) / 2))
        outputs.append(x)
    return outputs
