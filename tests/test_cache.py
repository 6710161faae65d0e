import stat

import numpy as np

from keras_mvn import cache
from keras_mvn.cache import VectorCache


def get(store, keys, namespace="model", width=3):
    """The vectors, each filled with its key's length, and the keys that had to be computed."""
    computed = []

    def compute(indices):
        computed.extend(keys[index] for index in indices)
        return np.array([[len(keys[index])] * width for index in indices])

    vectors = store.get(namespace, keys, compute)
    assert vectors.tolist() == [[len(key)] * width for key in keys]
    return computed


def test_each_vector_is_computed_once_for_each_namespace(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "VECTORS_BETWEEN_SAVES", 2)
    assert sorted(get(VectorCache(tmp_path), [b"a", b"bb", b"a", b""])) == [b"", b"a", b"bb"]
    assert get(VectorCache(tmp_path), [b"ccc", b"bb"]) == [b"ccc"]
    assert get(VectorCache(tmp_path), [b"bb"], "another model") == [b"bb"]


def test_only_the_owner_can_read_it_and_it_holds_no_key(tmp_path):
    store = VectorCache(tmp_path / "cache")
    get(store, [b"my secret parcel"])
    assert [stat.S_IMODE(path.stat().st_mode) for path in (store.path.parent, store.path)] == [0o700, 0o600]
    assert b"secret" not in store.path.read_bytes()


def test_the_oldest_vectors_make_room(tmp_path):
    store, keys = VectorCache(tmp_path, max_bytes=400_000), [b"x" * length for length in range(300)]
    for start in range(0, 300, 10):
        get(store, keys[start : start + 10], width=1000)
    assert store.path.stat().st_size < 500_000
    assert get(store, [keys[0], keys[-1]], width=1000) == [keys[0]]


def test_an_unusable_cache_is_given_up_with_one_warning(tmp_path, caplog):
    (tmp_path / "vectors.sqlite").write_text("no database" * 100)
    for folder in (tmp_path, tmp_path / "vectors.sqlite" / "below a file"):
        caplog.clear()
        assert get(VectorCache(folder), [b"a"]) == [b"a"]
        assert caplog.text.count("without the cache") == 1
