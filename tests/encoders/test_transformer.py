import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from keras_mvn import InputError
from keras_mvn.export.onnx_int8 import encoder_graph
from keras_mvn.layers import FrozenEncoder, PretrainedEncoder
from keras_mvn.layers.frozen_encoder import quantize
from keras_mvn.models import load_encoder, load_frozen_encoder
from keras_mvn.runtime.stage import open_session
from tests.encoders.tiny import FAMILIES, forward

FORMAT_1 = Path(__file__).parent / "format_1"
LENGTHS = (7, 0, 23, 1, 16, 7)
IDS = np.int32(np.random.default_rng(0).integers(5, 300, (6, 23)) * (np.arange(23) < np.c_[list(LENGTHS)]))


def reference(folder, family, spec, row):
    return forward(folder, family, [*spec.opening_ids, *(row[row > 0] - 1), spec.end_id])


def run_onnx(layer):
    session = open_session(encoder_graph(layer).SerializeToString())
    return lambda ids: session.run(None, {"ids": np.ascontiguousarray(ids)})[0]


@pytest.fixture(scope="module")
def frozen(folders):
    return load_frozen_encoder(folders["bert"], pooled_layers=[1, 2])[1]


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_match_the_equations_in_keras_and_in_int8(family, folders):
    tokenizer, encoder = load_encoder(folders[family])
    assert tokenizer.max_tokens == (126 if "roberta" in family else 128)
    rows, int8_rows = encoder(IDS).numpy(), run_onnx(encoder)(IDS)
    for text, length in enumerate(LENGTHS):
        expected = reference(folders[family], family, encoder.spec, IDS[text])[-1][1:-1]
        np.testing.assert_allclose(rows[text, :length], expected, atol=2e-5)
        np.testing.assert_allclose(int8_rows[text, :length], expected, atol=0.1)


def test_frozen_embeddings_are_the_normalised_mean_rows_of_the_chosen_layers(frozen, folders):
    means = np.array([np.mean(reference(folders["bert"], "bert", frozen.spec, row), axis=1) for row in IDS])
    expected = (means / np.linalg.norm(means, axis=2, keepdims=True)).reshape(len(IDS), frozen.width)
    np.testing.assert_allclose(frozen(IDS), expected, atol=0.015)
    np.testing.assert_allclose(run_onnx(frozen)(IDS), expected, atol=0.015)
    assert not frozen.trainable_weights

    first = load_frozen_encoder(folders["bert"], pooled_layers=[1])[1]
    np.testing.assert_allclose(first(IDS), frozen(IDS)[:, : first.width], atol=1e-6)
    assert first.count_params() < frozen.count_params()
    with pytest.raises(ValueError, match="between 1 and 2"):
        FrozenEncoder(frozen.spec, [3])


def test_an_int8_embedding_depends_on_neither_its_batch_nor_its_padding(frozen):
    embed = run_onnx(frozen)
    alone = [embed(IDS[text : text + 1, : max(length, 1)])[0] for text, length in enumerate(LENGTHS)]
    np.testing.assert_allclose(embed(IDS), alone, atol=1e-6)
    np.testing.assert_allclose(embed(np.pad(IDS[::-1], [(0, 0), (0, 50)]))[::-1], alone, atol=1e-6)


def test_the_graph_holds_a_frozen_encoders_int8_weights_unchanged(frozen):
    in_graph = {constant.raw_data for constant in encoder_graph(frozen).graph.initializer}
    int8 = [array for array in frozen.arrays().values() if array.dtype == np.int8]
    assert len(int8) == 1 + 2 * 6
    assert all(array.tobytes() in in_graph for array in int8)


def test_quantising_scales_each_token_and_each_output():
    weights = np.float32([[1.27, 0.0], [-0.5, 0.0]])
    quantized = quantize({"token_table": weights, "output_kernel": weights, "output_bias": weights[0]})
    assert quantized["token_table"].tolist() == [[127, 0], [-127, 0]]
    assert quantized["output_kernel"].tolist() == [[127, 0], [-50, 0]]
    np.testing.assert_allclose(quantized["output_kernel_scale"], [0.01, 1])
    assert quantized["output_bias"].dtype == np.float32


def test_e5_reads_its_prefix_before_each_text(folders, tmp_path):
    folder = str(shutil.copytree(folders["bert"], tmp_path / "e5-small-v2"))
    tokenizer, encoder = load_encoder(folder)
    assert encoder.spec.prefix_ids == tuple(tokenizer(np.array(["query: "], object)).numpy()[0] - 1)
    assert tokenizer.max_tokens == 128 - len(encoder.spec.prefix_ids)
    expected = reference(folder, "bert", encoder.spec, IDS[2])[-1][-1 - LENGTHS[2] : -1]
    np.testing.assert_allclose(encoder(IDS)[2], expected, atol=2e-5)
    np.testing.assert_allclose(run_onnx(encoder)(IDS)[2], expected, atol=0.1)


@pytest.mark.parametrize("load", [load_encoder, load_frozen_encoder])
def test_saving_and_copying_keep_the_answers_and_the_digest(load, folders, tmp_path):
    encoder, ids = load(folders["bert"])[1], keras.Input((None,), dtype="int32")
    keras.Model(ids, encoder(ids)).save(tmp_path / "m.keras")
    for other in (keras.saving.load_model(tmp_path / "m.keras").layers[-1], encoder.copy()):
        np.testing.assert_array_equal(other(IDS), encoder(IDS))
        assert other.digest() == encoder.digest()
    other.named_weights["layer_1_output_bias"].assign_add(np.ones(16, "f"))
    assert other.digest() != encoder.digest()
    assert encoder(IDS[:0]).shape[0] == 0  # A replica's shard can be empty.


def test_dropout_applies_only_to_an_encoder_that_trains(folders):
    encoder = load_encoder(folders["bert"])[1]
    assert np.abs(encoder(IDS, training=True) - encoder(IDS)).max() > 0.1
    encoder.trainable = False
    np.testing.assert_array_equal(encoder(IDS, training=True), encoder(IDS))


def test_a_bare_model_without_a_pooler_and_with_old_names_loads(folders, tmp_path):
    folder = shutil.copytree(folders["bert"], tmp_path / "bare")
    weights = {
        name.removeprefix("bert.").replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
        for name, array in load_file(folder / "model.safetensors").items()
        if "pooler" not in name
    }
    save_file(weights, folder / "model.safetensors")
    assert load_encoder(str(folder))[1].digest() == load_encoder(folders["bert"])[1].digest()

    del weights["encoder.layer.1.output.dense.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="has no tensor encoder.layer.1.output.dense.bias"):
        load_encoder(str(folder))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "is a gpt2 model"),
        ({"hidden_act": "relu"}, "it has relu"),
        ({"position_embedding_type": "relative_key"}, "relative_key positions"),
        ({"intermediate_size": 8}, "Cannot read the encoder"),
    ],
)
def test_an_encoder_that_would_be_computed_wrongly_is_refused(change, message, folders, tmp_path):
    config = shutil.copytree(folders["bert"], tmp_path / "other") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_encoder(str(config.parent))


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm_roberta"])
def test_plain_keras_opens_format_1_encoders_with_the_same_rows(family, tmp_path):
    """The files hold two-layer KerasHub backbones with random weights, saved by the release that wrote format 1."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    ids = np.int32(expected["ids"])
    migrated = keras.saving.load_model(FORMAT_1 / f"{family}.keras")
    migrated.save(tmp_path / "again.keras")
    for model in (migrated, keras.saving.load_model(tmp_path / "again.keras")):
        assert isinstance(model.layers[-1], PretrainedEncoder)
        np.testing.assert_allclose(model(ids).numpy()[ids > 0], expected["rows"][family], atol=1e-5)
    np.testing.assert_allclose(run_onnx(migrated.layers[-1])(ids)[ids > 0], expected["rows"][family], atol=0.3)
