"""The migration of format-1 files, whose `PretrainedEncoder` wrapped a KerasHub backbone.

It works on the layer's own config and weights, so that plain `keras.saving.load_model` opens such files too.
"""

from typing import Any

import numpy as np

from keras_mvn.layers.transformer import TransformerSpec

# KerasHub fixes these for each family, whatever the pretrained model's own config says.
ARITHMETIC: dict[str, dict[str, Any]] = {
    "BertBackbone": {"epsilon": 1e-12, "approximate_gelu": True},
    "DistilBertBackbone": {"epsilon": 1e-12},
    "RobertaBackbone": {"epsilon": 1e-5},
    "XLMRobertaBackbone": {"epsilon": 1e-5},
}
# Where KerasHub kept the weights of one layer.
GROUPS = {
    ("query_kernel", "query_bias"): "_self_attention_layer/query_dense",
    ("key_kernel", "key_bias"): "_self_attention_layer/key_dense",
    ("value_kernel", "value_bias"): "_self_attention_layer/value_dense",
    ("attention_output_kernel", "attention_output_bias"): "_self_attention_layer/output_dense",
    ("attention_output_gamma", "attention_output_beta"): "_self_attention_layer_norm",
    ("intermediate_kernel", "intermediate_bias"): "_feedforward_intermediate_dense",
    ("output_kernel", "output_bias"): "_feedforward_output_dense",
    ("output_gamma", "output_beta"): "_feedforward_layer_norm",
}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Today's config of a `PretrainedEncoder`, from that of format 1."""
    config = dict(config)
    backbone = config.pop("backbone")
    sizes = backbone["config"]
    spec = TransformerSpec(
        vocabulary_size=sizes["vocabulary_size"],
        positions=sizes["max_sequence_length"],
        width=sizes["hidden_dim"],
        intermediate_width=sizes["intermediate_dim"],
        num_layers=sizes["num_layers"],
        num_heads=sizes["num_heads"],
        dropout=sizes["dropout"],
        start_id=config.pop("start_id"),
        end_id=config.pop("end_id"),
        **ARITHMETIC[backbone["class_name"]],
    )
    return {**config, "spec": spec}


def read_arrays(store: Any, spec: TransformerSpec) -> dict[str, np.ndarray]:
    """The weights by today's names, from the backbone that lies below the layer's own entry in Keras's `store`."""
    layers = store.h5_file[store._h5_entry_path]["backbone/layers"]

    def read(group: str, index: int = 0) -> np.ndarray:
        return layers[f"{group}/vars/{index}"][()]

    if "reversible_embedding" in layers:  # BERT adds the first segment's vector to every token.
        tokens, positions = read("reversible_embedding"), read("position_embedding") + read("embedding")[0]
    else:
        tokens, positions = (read(f"token_and_position_embedding/{kind}_embedding") for kind in ("token", "position"))
    arrays = {"token_table": tokens, "position_table": positions}
    arrays |= {"embedding_gamma": read("layer_normalization"), "embedding_beta": read("layer_normalization", 1)}
    for layer in range(spec.num_layers):
        block = f"transformer_encoder_{layer}" if layer else "transformer_encoder"
        for names, group in GROUPS.items():
            arrays |= {f"layer_{layer}_{name}": read(f"{block}/{group}", index) for index, name in enumerate(names)}
    return {name: arrays[name].reshape(shape) for name, shape in spec.weight_shapes().items()}
