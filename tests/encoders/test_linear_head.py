import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from keras_mvn.training.branches import linear_head
from keras_mvn.training.branches.linear_head import LinearHead, fit_head

CLASSES, WIDTH = 4, 24


def blobs(rows, seed=0, distance=1.0):
    """Classes around fixed centres, all far from the origin, as an encoder's embeddings are."""
    labels = np.arange(rows) % CLASSES
    centres = 10 + distance * np.random.default_rng(99).normal(size=(CLASSES, WIDTH))
    return np.float32(centres[labels] + np.random.default_rng(seed).normal(size=(rows, WIDTH))), labels


def accuracy(head, vectors, labels):
    return np.mean(head.logits(vectors).argmax(axis=1) == labels)


@pytest.mark.parametrize("rows", [8, 400])
def test_it_learns_and_repeats_itself(rows):
    head = fit_head(*blobs(rows), CLASSES, layers=3)
    assert accuracy(head, *blobs(400, seed=1)) > 0.85
    np.testing.assert_array_equal(fit_head(*blobs(rows), CLASSES, layers=3).kernel, head.kernel)


@pytest.mark.parametrize("multi_label", [False, True])
def test_it_finds_scikit_learns_optimum(multi_label, monkeypatch):
    """Near a head of zeros nothing is whitened, so the problem is plain logistic regression."""
    monkeypatch.setattr(linear_head, "TOLERANCE", 1e-9)
    monkeypatch.setattr(linear_head, "LOGITS_PER_CHUNK", 100)
    vectors, labels = blobs(200, distance=0.3)
    weights, centre = np.random.default_rng(0).uniform(0.5, 1.5, 200), vectors.mean(axis=0)
    zeros = LinearHead(np.zeros((WIDTH, CLASSES), "f"), np.zeros(CLASSES, "f"), centre)
    logits = fit_head(vectors, labels, CLASSES, weights, multi_label, zeros).logits(vectors)

    centred = vectors - centre
    spread = np.sqrt(np.average(np.sum(centred**2, axis=1), weights=weights))
    features = np.c_[centred / spread, np.full(200, linear_head.CONSTANT_FEATURE_NEAR_EARLIER)]
    reference = LogisticRegression(alpha=linear_head.PENALTY_NEAR_EARLIER, fit_intercept=False, tol=1e-8)
    expected = reference.fit(features, labels == 1 if multi_label else labels, weights).predict_proba(features)
    np.testing.assert_allclose(
        (expit(logits) if multi_label else softmax(logits, axis=1))[:, 1], expected[:, 1], atol=5e-3
    )


def test_indices_dense_rows_and_sparse_rows_are_the_same_targets():
    vectors, labels = blobs(60)
    expected, dense = fit_head(vectors, labels, CLASSES).logits(vectors), np.eye(CLASSES)[labels]
    for targets in (dense, scipy.sparse.csr_array(dense), scipy.sparse.csr_matrix(dense)):
        np.testing.assert_allclose(fit_head(vectors, targets, CLASSES).logits(vectors), expected, atol=1e-2)


def test_several_labels_and_none():
    vectors = np.float32(np.random.default_rng(0).normal(size=(600, WIDTH)))
    targets = vectors[:, :CLASSES] > 0.5
    head = fit_head(vectors[:400], targets[:400], CLASSES, multi_label=True)
    assert np.mean((head.logits(vectors[400:]) > 0) == targets[400:]) > 0.9


def test_rows_without_weight_teach_nothing():
    vectors, labels = blobs(200)
    mislabelled = np.arange(200) >= 80
    head = fit_head(vectors, (labels + mislabelled) % CLASSES, CLASSES, weights=~mislabelled)
    assert accuracy(head, *blobs(400, seed=1)) > 0.95


@pytest.mark.parametrize(
    ("rows", "labels"), [([0], [0]), ([0, 1], [0, 1]), ([0, 0, 0, 0], [0, 1, 0, 1]), ([0, 4, 8], [2, 2, 2])]
)
def test_degenerate_rows_give_finite_logits_and_absent_classes_lose(rows, labels):
    vectors = blobs(12)[0]
    head = fit_head(vectors[rows], np.array(labels), CLASSES)
    assert np.abs(head.logits(vectors)).max() < 100
    assert set(head.logits(vectors[rows]).argmax(axis=1)) <= set(labels)


def test_a_correction_changes_its_own_text_and_few_others():
    earlier, (vectors, labels) = fit_head(*blobs(400), CLASSES), blobs(400, seed=1)
    logits = earlier.logits(vectors)
    unsure = np.ptp(np.sort(logits)[:, -2:], axis=1).argmin()
    wanted = logits[unsure].argsort()[-2]
    head = fit_head(vectors[[unsure]], np.array([wanted]), CLASSES, near=earlier)
    assert head.logits(vectors[unsure]).argmax() == wanted
    assert accuracy(head, vectors, labels) > accuracy(earlier, vectors, labels) - 0.02


def test_many_close_classes_are_not_left_to_their_frequencies():
    random = np.random.default_rng(0)
    labels = random.integers(0, 300, 4000)
    vectors = np.float32(0.3 * random.normal(size=(300, 300))[labels] + random.normal(size=(4000, 300)))
    assert accuracy(fit_head(vectors[500:], labels[500:], 300), vectors[:500], labels[:500]) > 0.6
