"""Fit one model with one seed, and predict on dev and test."""

import importlib

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job, Json


def train(job: Job, checkpoint: Checkpoint) -> Json:
    module = importlib.import_module(f"clinrepro.models.{job.settings['module']}")
    options = module.Options.model_validate(job.settings["options"])
    results: Json = importlib.import_module(job.settings["trainer"]).fit(job, module, options, checkpoint)
    return results
