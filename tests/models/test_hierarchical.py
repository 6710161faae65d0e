import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.models.small_networks import IDS, small_network


@pytest.mark.parametrize("name", ["amb", "han"])
def test_end_marks_matter_only_between_words(name):
    same = [[4, 5, 2, 6, 7, 8, 2, 9, 2, 0], [2, 4, 5, 2, 2, 6, 7, 8, 2, 9], [4, 5, 2, 6, 7, 8, 9, 0, 0, 0]]
    outputs = small_network(name)(np.array([*same, [4, 2, 5, 6, 2, 7, 8, 9, 0, 0]])).numpy()
    np.testing.assert_allclose(outputs[1:3], outputs[[0, 0]], atol=1e-6)
    assert not np.allclose(outputs[3], outputs[0], atol=1e-4)


def test_texts_beyond_max_sentences_are_cut_and_reported():
    model = small_network("han", max_sentences=2)
    assert model.unread(IDS).numpy().tolist() == [True, False, False, False]
    np.testing.assert_allclose(model(IDS[:1]), model(IDS[:1, :5]), atol=1e-6)
    assert not small_network("cnn", max_sentences=2).unread(IDS).numpy().any()


def test_the_export_has_portable_ops_and_the_same_outputs(tmp_path):
    model, archive = small_network("amb", reversal_steps=2), keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda ids: model(ids), [tf.TensorSpec((None, None), tf.int32)])
    archive.write_out(str(tmp_path), verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(loaded.serve(IDS), model(IDS), atol=1e-6)
    graph = (tmp_path / "saved_model.pb").read_bytes()
    assert b"BatchMatMulV2" in graph
    assert not [word for word in (b"Cudnn", b"PyFunc", b"XlaCallModule", b"_XlaMustCompile") if word in graph]
