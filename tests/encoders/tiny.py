"""Tiny random transformers in the model hub's file layout, and their forward pass in NumPy."""

import json
import string

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

from tests.conftest import EXAMPLES

DIM, HEADS, POSITIONS = 16, 2, 130
LAYER = "encoder.layer.0."
DENSE = {"attention.self.query": (DIM, DIM), "attention.self.key": (DIM, DIM), "attention.self.value": (DIM, DIM)}
DENSE |= {"attention.output.dense": (DIM, DIM), "intermediate.dense": (32, DIM), "output.dense": (DIM, 32)}
NORMS = ("embeddings.LayerNorm", f"{LAYER}attention.output.LayerNorm", f"{LAYER}output.LayerNorm")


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


def write_encoder(folder, family):
    words = pd.read_csv(EXAMPLES / "tickets.csv").text.str.findall("[a-z]+").explode().value_counts().index[:300]
    tokens, model, steps = (word_pieces if family == "bert" else byte_pairs)(words)
    vocabulary = {token: place for place, token in enumerate(dict.fromkeys(tokens))}
    content = {"version": "1.0", "added_tokens": [], **steps, "model": {**model, "vocab": vocabulary}}
    (folder / "tokenizer.json").write_text(json.dumps(content))

    size, random = len(vocabulary), np.random.default_rng(0)
    tables = {"word": size, "position": POSITIONS, "token_type": 2 if family == "bert" else 1}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, DIM) for name, rows in tables.items()}
    for name, shape in {**{LAYER + name: shape for name, shape in DENSE.items()}, "pooler.dense": (DIM, DIM)}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {f"{name}.{part}": (DIM,) for name in NORMS for part in ("weight", "bias")}
    weights = {
        f"{family}.{name}": random.normal(name.endswith("Norm.weight"), 1 if "word" in name else 0.2, shape).astype("f")
        for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    sizes = {"vocab_size": size, "hidden_size": DIM, "intermediate_size": 32, "max_position_embeddings": POSITIONS}
    layers = {"num_hidden_layers": 1, "num_attention_heads": HEADS, "hidden_dropout_prob": 0.1}
    (folder / "config.json").write_text(json.dumps({"model_type": family, **sizes, **layers}))
    return str(folder)


def forward(folder, family, ids):
    """The rows of one text, start and end marks included."""
    weights = {name.partition(".")[2]: value for name, value in load_file(f"{folder}/model.safetensors").items()}

    def dense(name, x):
        return x @ weights[f"{LAYER}{name}.weight"].T + weights[f"{LAYER}{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    places = np.arange(len(ids)) + 2 * (family == "roberta")
    rows = zip(("word", "position", "token_type"), (ids, places, 0), strict=True)
    x = norm(NORMS[0], sum(weights[f"embeddings.{name}_embeddings.weight"][row] for name, row in rows))
    query, key, value = (
        dense(f"attention.self.{name}", x).reshape(len(ids), HEADS, -1).swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    mixed = softmax(query @ key.swapaxes(1, 2) / np.sqrt(DIM / HEADS), axis=2) @ value
    x = norm(NORMS[1], x + dense("attention.output.dense", mixed.swapaxes(0, 1).reshape(len(ids), DIM)))
    hidden = dense("intermediate.dense", x)
    return norm(NORMS[2], x + dense("output.dense", hidden * (1 + erf(hidden / np.sqrt(2))) / 2))
