"""The catalogue's own builders, prepared from a few made-up rows in place of their downloads."""

import socket
import subprocess
import sys

import pytest

from keras_mvn.data import ReadOptions, predict_table, read_examples
from keras_mvn.errors import InputError

tfds = pytest.importorskip("tensorflow_datasets")

SETS = {
    "ag_news_subset": {
        "train": [{"title": f"Title {n}", "description": f"Story {n}", "label": n % 4} for n in range(40)],
        "test": [{"title": "Cup final", "description": "It ended 2–1", "label": 1}],
    },
    "trec": {"train": [{"text": "How so?", "label-coarse": "DESC", "label-fine": "manner"}]},
    "glue/sst2": {
        "train": [{"sentence": "dull", "label": 0, "idx": 0}, {"sentence": "fine", "label": 1, "idx": 1}],
        "test": [{"sentence": "unseen", "label": -1, "idx": 0}],
    },
}


def unreachable(*arguments, **keywords):
    raise ConnectionError("no route to the server")


@pytest.fixture(scope="module", autouse=True)
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(folder))
        patch.setattr(tfds.core.constants, "DATA_DIR", str(folder))  # TFDS reads the variable once, on import.
        patch.setattr(socket, "getaddrinfo", unreachable)
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        patch.setattr(tfds.builder_cls("imdb_reviews"), "_split_generators", unreachable)
        for name, splits in SETS.items():
            patch.setattr(
                tfds.builder_cls(name.split("/")[0]),
                "_split_generators",
                lambda self, dl_manager, splits=splits: {split: enumerate(rows) for split, rows in splits.items()},
            )
        yield folder


def test_title_and_description_are_joined_and_labels_named(pairs, capsys):
    assert pairs("tfds:ag_news_subset:test") == [("Cup final\nIt ended 2–1", "Sports")]
    assert capsys.readouterr().out == ""


def test_the_default_split_is_train_in_a_fixed_order(pairs, caplog):
    examples = read_examples("tfds:ag_news_subset")
    assert examples.classes.tolist() == ["Business", "Sci/Tech", "Sports", "World"]
    assert examples.text_columns == ("title", "description")
    assert len(set(pairs(examples))) == 40
    assert pairs("tfds:ag_news_subset:1.0.0:train[:10]") + pairs("tfds:ag_news_subset:train[25%:]") == pairs(examples)
    assert "names no split; reading train" in caplog.text


def test_trec_has_two_labels(pairs):
    assert pairs("tfds:trec") == [("How so?", "DESC")]
    assert pairs("tfds:trec", ReadOptions(label_column="label-fine")) == [("How so?", "manner")]


def test_an_unlabelled_split_serves_only_for_prediction(pairs, capsys):
    assert sorted(pairs("tfds:glue/sst2")) == [("dull", "negative"), ("fine", "positive")]
    with pytest.raises(InputError, match=r"unlabelled split \(label -1\)"):
        read_examples("tfds:glue/sst2:test", known_classes=["negative", "positive"])
    predict_table("tfds:glue/sst2:test", None, None, lambda texts: {"prediction": texts})
    assert capsys.readouterr().out == "idx,label,sentence,prediction\n0,,unseen,unseen\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tfds:", "tfds:NAME:SPLIT"),
        ("tfds:no_such_set", "has no set 'no_such_set'"),
        ("tfds:glue/sst9", "Cannot open tfds:glue/sst9.*sst9 not found.*Check its config"),
        ("tfds:glue/sst2:dev", "no split 'dev'. Its splits are test, train"),
        ("tfds:glue/sst2:train[", "no split"),
        ("tfds:imdb_reviews", "Could not download.*no route to the server"),
    ],
)
def test_mistakes(source, message):
    with pytest.raises(InputError, match=message):
        read_examples(source)


def test_a_set_of_ones_own_and_its_damage(data_dir, pairs):
    features = tfds.features.FeaturesDict({"body": tfds.features.Text(), "y": tfds.features.ClassLabel(names="ab")})
    rows = {"all_rows": [("key", {"body": "hello", "y": 1})]}
    tfds.dataset_builders.store_as_tfds_dataset("own", "1.0.0", features, rows, data_dir=data_dir)
    assert pairs("tfds:own") == [("hello", "b")]
    next(data_dir.glob("own/*/*.tfrecord*")).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        read_examples("tfds:own")


def test_tensorflow_loads_late_and_replicas_can_still_be_set_up():
    read_examples("tfds:trec")
    script = """
import sys, keras_mvn.classifier
assert not {"tensorflow", "tensorflow_datasets"} & sys.modules.keys()
assert len(keras_mvn.read_examples("tfds:trec")) == 1
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
