"""Gives every patient the same scores: how often each condition is in a training target."""

import numpy as np

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job
from clinrepro.tasks.visit_data import VisitData
from clinrepro.tasks.visit_options import SimpleOptions
from clinrepro.tasks.visit_simple import Baseline


class Options(SimpleOptions):
    pass


def build(options: Options, data: VisitData, job: Job, checkpoint: Checkpoint) -> Baseline:
    bias = data.log_odds
    return Baseline({"bias": bias}, lambda histories: np.tile(bias, (len(histories), 1)))
