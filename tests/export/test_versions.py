import errno
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from keras_mvn import InputError
from keras_mvn.export import check_destination
from keras_mvn.export.labels import label_names, read_labels, write_labels
from keras_mvn.export.versions import publish


@pytest.fixture
def versions(tmp_path):
    return tmp_path / "models" / "tickets"


@pytest.fixture
def add(versions, tmp_path_factory):
    def add(labels=("a", "b"), allow_label_change=False):
        export = tmp_path_factory.mktemp("export")
        write_labels(export, list(labels))
        return publish(export, versions, list(labels), allow_label_change)

    return add


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_next_number_follows_the_highest_as_the_server_reads_them(add, versions):
    add().rename(versions / "009")
    (versions / "notes").mkdir()
    (versions / "²").mkdir()
    assert [add().name, add().name] == ["10", "11"]


def test_simultaneous_exports_each_get_a_version(add, versions):
    with ThreadPoolExecutor(8) as exports:
        published = list(exports.map(lambda name: add([name], True), "abcdefgh"))
    assert [read_labels(version) for version in published] == [[name] for name in "abcdefgh"]
    assert names_in(versions) == list("12345678")


@pytest.mark.parametrize("labels, change", [("ba", "another order"), ("ac", "adds 'c'; drops 'b'")])
def test_other_labels_need_confirming(add, versions, labels, change):
    add()
    for attempt in (lambda: check_destination(versions, list(labels)), lambda: add(labels)):
        with pytest.raises(InputError, match=f"{change}.*--allow-label-change"):
            attempt()
    assert names_in(versions) == ["1"]
    assert read_labels(add(labels, allow_label_change=True)) == list(labels)
    assert read_labels(versions / "1") == ["a", "b"]


def test_a_version_of_unknown_labels_needs_confirming(versions):
    (versions / "1").mkdir(parents=True)
    with pytest.raises(InputError, match="no label list"):
        check_destination(versions, ["a"])


def test_nothing_numbered_shows_while_copying_or_after_a_full_disk(add, versions, monkeypatch):
    seen = []

    def fill_disk(*_):
        seen.extend(names_in(versions))
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fill_disk)
    with pytest.raises(InputError, match="disk is full"):
        add()
    assert [name.split("-")[0] for name in seen] == [".partial"]
    assert names_in(versions) == []


def test_unusable_destinations(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    cases = {
        tmp_path: "itself an export",
        tmp_path / "saved_model.pb" / "below": "not a folder",
        tmp_path / ("long" * 100): "Cannot write",
        "gs://bucket/model": "local folder",
    }
    for directory, message in cases.items():
        with pytest.raises(InputError, match=message):
            check_destination(directory, ["a"])


def test_labels_become_strings():
    assert label_names(np.array([False, True])) == ["False", "True"]
    assert label_names([7, "007", b"x"]) == ["7", "007", "x"]
