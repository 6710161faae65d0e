import numpy as np

from keras_mvn.training.branches.name_matching import cluster_around_names, head_from_names

WIDTH = 48


def topics(sizes):
    """Texts that gather around a centre for each class, and names that lie some way off those centres."""
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(len(sizes), WIDTH)), np.repeat(range(len(sizes)), sizes)
    names, texts = centres + 2 * random.normal(size=centres.shape), centres[labels]
    texts = texts + 1.3 * random.normal(size=texts.shape)
    return *(np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True)) for rows in (names, texts)), labels


def test_a_head_from_names_reads_the_last_layer_and_ignores_a_label_without_a_name():
    names = np.float32([[0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 0, 0]])
    logits = head_from_names(names, np.zeros((0, 4), "f"), layer_width=2).logits(np.float32([[1, 0, 1, 0]]))
    np.testing.assert_allclose(logits, [[10, -10, 0]], atol=1e-5)


def test_clusters_beat_the_names_and_keep_unequal_classes():
    names, texts, labels = topics([600, 100, 100, 40, 40])
    by_names = np.mean((texts @ names.T).argmax(axis=1) == labels)
    probabilities = cluster_around_names(names, texts, np.zeros((len(texts), 5), "f"))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.mean(probabilities.argmax(axis=1) == labels) > max(by_names + 0.1, 0.9)


def test_a_labelled_row_stands_in_for_a_missing_name():
    names, texts, labels = topics([50, 50, 50])
    names[2], known = 0, np.zeros((150, 3), "f")
    known[-2:, 2] = 1
    assert np.mean(cluster_around_names(names, texts, known).argmax(axis=1)[labels == 2] == 2) > 0.9


def test_a_single_text_gets_probabilities():
    names, texts, _ = topics([1, 0])
    assert np.isfinite(cluster_around_names(names, texts, np.zeros((1, 2), "f"))).all()
