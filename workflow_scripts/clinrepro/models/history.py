"""Ranks what the patient has already had above all else, and within either kind by prevalence."""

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
    lift = np.array([np.ptp(bias) + 1], np.float32)
    return Baseline({"bias": bias, "lift": lift}, lambda histories: bias + lift * histories.had(len(bias)))
