"""A whole training run. `train`, `--from`, `audit`, `distill` and `tune` each prepare a job, and call `run`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from keras_mvn.trained import Trained
from keras_mvn.training.assembly import assemble
from keras_mvn.training.branches.branch import Branch, default_weights_of, outputs_of
from keras_mvn.training.branches.encoder_head import EncoderHeadBranch
from keras_mvn.training.branches.familiarity import KnownTokensBranch, SubspaceBranch
from keras_mvn.training.branches.network import FineTunedBranch, NetworkBranch
from keras_mvn.training.branches.ngrams import NgramsBranch
from keras_mvn.training.calibration import Calibration, Outputs, calibrate
from keras_mvn.training.job import Job
from keras_mvn.training.loop.checkpoints import Checkpoints
from keras_mvn.training.loop.graphs import releasing_graphs

logger = logging.getLogger(__name__)

# In the order of fitting. The n-grams come first, as they are fitted in the background while the others work.
BRANCHES: tuple[type[Branch], ...] = (
    NgramsBranch,
    KnownTokensBranch,
    EncoderHeadBranch,
    SubspaceBranch,
    NetworkBranch,
    FineTunedBranch,
)


@dataclass(frozen=True)
class Result:
    """`model` is the finished classifier, unless the run was only asked for its scores."""

    branches: list[Branch]
    calibration: Calibration
    model: Trained | None = None

    @property
    def trained(self) -> Trained:
        assert self.model is not None
        return self.model


def run(
    job: Job, *, only_score: bool = False, shared: Iterable[Branch] = (), checkpoints: Checkpoints | None = None
) -> Result:
    """Fits the branches, calibrates their blend on validation rows, refits on all rows, and assembles the model.

    Args:
        only_score: Stop after calibrating.
        shared: Branches of an earlier run on the same rows, whose fits are used again.
        checkpoints: Where the networks' progress is kept, if not in the file that the `checkpoint` setting names.
    """
    rows, checkpoints = job.rows, checkpoints or Checkpoints(job)
    at_hand = {type(branch): branch for branch in shared}
    with job.devices.reporting_lost_workers(), releasing_graphs():
        branches = [at_hand.get(kind) or kind(job, checkpoints) for kind in BRANCHES if kind.is_used_by(job)]
        for place, branch in enumerate(branches):
            branch.fit(earlier=branches[:place])

        outputs = [outputs_of(branches, rows.validation)]
        for fold in rows.folds:
            for branch in branches:
                branch.refit(np.setdiff1d(rows.training_and_held_out, fold))
            outputs.append(outputs_of(branches, fold))
        calibration = calibrate(job, Outputs.joined(outputs), default_weights_of(branches))
        if only_score:
            return Result(branches, calibration)

        kept = [branch for branch in branches if branch.stage in calibration.stages]
        if job.refits:
            for branch in kept:
                branch.refit(rows.training_and_held_out, is_final=True)
        return Result(branches, calibration, assemble(job, kept, calibration))
