"""Reading a transformer's `config.json` and `model.safetensors`, as the `transformers` library writes them."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from keras_mvn.layers.transformer import TransformerSpec

FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta")
# These reserve the first rows of the position table for padding.
RESERVED_POSITIONS = {"roberta": 2, "xlm-roberta": 2}
GELU_IS_APPROXIMATE = {"gelu": False, "gelu_new": True, "gelu_pytorch_tanh": True}
DISTILBERT_FIELDS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
}
# For each dense step of a layer, its name in the file, and that of the normalisation which follows it.
BERT_STEPS = {
    "query": ("attention.self.query", None),
    "key": ("attention.self.key", None),
    "value": ("attention.self.value", None),
    "attention_output": ("attention.output.dense", "attention.output.LayerNorm"),
    "intermediate": ("intermediate.dense", None),
    "output": ("output.dense", "output.LayerNorm"),
}
DISTILBERT_STEPS = {
    "query": ("attention.q_lin", None),
    "key": ("attention.k_lin", None),
    "value": ("attention.v_lin", None),
    "attention_output": ("attention.out_lin", "sa_layer_norm"),
    "intermediate": ("ffn.lin1", None),
    "output": ("ffn.lin2", "output_layer_norm"),
}
TOKEN_TABLE = "embeddings.word_embeddings.weight"


def read_spec(config: dict[str, Any], **special_ids: Any) -> TransformerSpec:
    """The transformer that the content of `config.json` describes, given the spec's ids for its marks and prefix."""
    config = {DISTILBERT_FIELDS.get(field, field): value for field, value in config.items()}
    activation, positions = config.get("hidden_act", "gelu"), config.get("position_embedding_type", "absolute")
    if activation not in GELU_IS_APPROXIMATE or positions != "absolute":
        raise ValueError(f"it has {activation} and {positions} positions, where GELU and absolute ones are needed")
    return TransformerSpec(
        vocabulary_size=config["vocab_size"],
        positions=config["max_position_embeddings"] - RESERVED_POSITIONS.get(config["model_type"], 0),
        width=config["hidden_size"],
        intermediate_width=config["intermediate_size"],
        num_layers=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        approximate_gelu=GELU_IS_APPROXIMATE[activation],
        dropout=config.get("hidden_dropout_prob", 0.1),
        **special_ids,
    )


def read_arrays(path: Path, family: str, spec: TransformerSpec) -> dict[str, np.ndarray]:
    """The float32 weights that `spec` names. Whatever else the file holds, such as a pooler or a head, is ignored."""
    with safetensors.safe_open(path, "numpy") as file:
        # Names start with the family's unless a bare model was saved, and old files say gamma and beta.
        names = {name.replace(".gamma", ".weight").replace(".beta", ".bias"): name for name in file.keys()}  # noqa: SIM118
        prefix = next((name.removesuffix(TOKEN_TABLE) for name in names if name.endswith(TOKEN_TABLE)), "")

        def read(name: str) -> np.ndarray:
            if prefix + name not in names:
                raise ValueError(f"{path.name} has no tensor {prefix}{name}")
            return file.get_tensor(names[prefix + name]).astype(np.float32, copy=False)

        def read_norm(ours: str, theirs: str) -> dict[str, np.ndarray]:
            return {f"{ours}_gamma": read(f"{theirs}.weight"), f"{ours}_beta": read(f"{theirs}.bias")}

        positions = read("embeddings.position_embeddings.weight")[-spec.positions :]
        if family != "distilbert":  # Every token is in the first segment.
            positions = positions + read("embeddings.token_type_embeddings.weight")[0]
        arrays = {"token_table": read(TOKEN_TABLE), "position_table": positions}
        arrays |= read_norm("embedding", "embeddings.LayerNorm")
        stack, steps = ("transformer", DISTILBERT_STEPS) if family == "distilbert" else ("encoder", BERT_STEPS)
        for layer in range(spec.num_layers):
            for step, (dense, norm) in steps.items():
                ours, theirs = f"layer_{layer}_{step}", f"{stack}.layer.{layer}"
                arrays[f"{ours}_kernel"] = read(f"{theirs}.{dense}.weight").T
                arrays[f"{ours}_bias"] = read(f"{theirs}.{dense}.bias")
                if norm:
                    arrays |= read_norm(ours, f"{theirs}.{norm}")
    return arrays
