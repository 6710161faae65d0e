"""Training from the labels' names, with any labelled rows and any unlabelled texts."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from keras_mvn.config import Settings
from keras_mvn.data import Examples
from keras_mvn.errors import InputError
from keras_mvn.trained import Trained
from keras_mvn.training.blend import to_probabilities
from keras_mvn.training.branches.encoder_head import TOKEN_BUDGET, EncoderHeadBranch
from keras_mvn.training.branches.name_matching import cluster_around_names
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.preparation import default_effort, prepare
from keras_mvn.training.rows import Origin, as_targets, likeliest
from keras_mvn.training.run import run
from keras_mvn.workflows.fitting import announced, with_held_out_rows

logger = logging.getLogger(__name__)

# Finding each text's neighbours takes time that grows with the square of their number.
MOST_UNLABELLED_TEXTS, MOST_CLUSTERED_LABELLED_TEXTS = 20_000, 5000
# With this many labelled rows for each class, a head fitted to them counts as much as the clusters.
ROWS_PER_CLASS_TO_MATCH_CLUSTERS = 10


def train_from_names(
    names: Examples,
    examples: Examples,
    validation: Examples | None,
    unlabelled: Iterable[list[str]],
    settings: Settings,
) -> Trained:
    """Trains a new model. The unlabelled texts get their targets from the frozen encoder, and then train both stages.

    Args:
        names: The labels' names and descriptions, from `as_label_names`.
        examples: The labelled rows, of which there may be none.
    """
    if settings.encoder or default_effort(settings) == "fast":
        raise InputError(
            "Only the frozen encoder can read the labels' names, so --labels needs `--effort auto` and no --encoder. "
            "For a model without it, train this one and then `distill` it."
        )
    job = with_held_out_rows(prepare(examples, validation, settings, unlabelled=unlabelled, names=names))
    pool = _affordable_sample(job)
    given = job.rows.of_origin(job.rows.training, Origin.LABELLED, Origin.LABEL_NAME)
    job = replace(job, rows=replace(job.rows, training=given))
    if len(pool):
        job = _with_pseudo_labels(job, pool)
    if not len(job.rows.validation):
        logger.warning(
            "No labelled rows validate this model: its accuracy is unknown and its confidence is not calibrated."
        )
    return run(announced(job)).trained


def _with_pseudo_labels(job: Job, pool: np.ndarray) -> Job:
    """Adds the unlabelled rows of `pool` to the training rows, with the targets that those and the clusters give."""
    rows, embedder = job.rows, job.frozen_encoder
    assert embedder is not None
    branch = EncoderHeadBranch(job, Checkpoints(job))
    branch.fit(earlier=[])
    logger.info("Labelling %d texts by the labels' names and by their neighbours.", len(pool))
    vectors = np.concatenate(list(map(embedder.embed, rows.texts.chunks(pool))))
    probabilities = to_probabilities(branch.head.logits(vectors), rows.multi_label)

    if not rows.multi_label:
        labelled = np.intersect1d(rows.of_origin(rows.training, Origin.LABELLED), branch.encoded)
        heads_share = len(labelled) / (len(labelled) + ROWS_PER_CLASS_TO_MATCH_CLUSTERS * rows.num_classes)
        labelled = labelled[:: len(labelled) // MOST_CLUSTERED_LABELLED_TEXTS + 1]
        last_layer = np.s_[:, -embedder.encoder.spec.width :]
        texts = np.concatenate([vectors[last_layer], branch.vectors_of(labelled)[last_layer]])
        known = rows.targets[np.concatenate([pool, labelled])].toarray()
        clustered = cluster_around_names(branch.name_vectors()[last_layer], texts, known)[: len(pool)]
        probabilities = heads_share * probabilities + (1 - heads_share) * clustered

    placing = sparse.identity(len(rows.labels), np.float32, "csc")[:, pool]
    targets = (rows.targets + placing @ as_targets(probabilities)).tocsr()
    labels, training = likeliest(targets, rows.multi_label), np.union1d(rows.training, pool)
    return replace(job, rows=replace(rows, targets=targets, labels=labels, training=training))


def _affordable_sample(job: Job) -> np.ndarray:
    """Unlabelled rows, as many as the encoder's budget allows. Near copies count once, or they would form clusters."""
    rows = job.rows
    assert job.frozen_encoder is not None
    unlabelled = np.random.default_rng(job.settings.seed).permutation(rows.of_origin(rows.training, Origin.UNLABELLED))
    labelled = rows.of_origin(rows.training, Origin.LABELLED)
    unlabelled = unlabelled[~np.isin(rows.families[unlabelled], rows.families[labelled])]
    distinct = unlabelled[np.sort(np.unique(rows.families[unlabelled], return_index=True)[1])]
    sample = distinct[:MOST_UNLABELLED_TEXTS]
    costs = np.concatenate([[], *map(job.frozen_encoder.count_tokens, rows.texts.chunks(sample))])
    sample = sample[costs.cumsum() <= TOKEN_BUDGET]
    if len(sample) < len(distinct):
        logger.info("Using a random %d of the %d distinct unlabelled texts.", len(sample), len(distinct))
    return np.sort(sample)
