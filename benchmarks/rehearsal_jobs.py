"""Runs a planned job in its own process, on the real prepared files, with its training cut short.

A neural run makes a few steps, saves a checkpoint and predicts a sample; a linear run fits a few labels. Both
write files of full size. The record's seconds are those of the processor, projected to the whole run.
BERT and PLM-ICD have the tiny untrained encoder; bert_step.py measures BERT-base.
"""

import importlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO

import numpy as np

from clinrepro.jobs import Job
from clinrepro.planning.demands import is_neural
from clinrepro.steps.__main__ import run

SMALL_BATCH, NOTES, PASSAGES, LABELS = 2, 2, 64, 2
MOST_STEPS, ENOUGH_SECONDS = 30, 0.4
WITH_TORCH = multiprocessing.get_context("forkserver")
WITH_TORCH.set_forkserver_preload(["clinrepro.training.run"])
skipped_seconds = []


def shortened(job):
    """A small batch for MSMN, and for neural models of all codes."""
    is_heavy = job.step == "train" and "cleaned" in job.needs and is_neural(job)
    if not is_heavy or ("_top" in job.names["dataset"] and job.settings["module"] != "msmn"):
        return job
    options = job.settings["options"] | {"batch_size": SMALL_BATCH, "micro_batch_size": None}
    return replace(job, settings=job.settings | {"options": options})


def _standing_for(times, work, *arguments):
    """Does work that the whole job would do that many times."""
    started = time.process_time()
    result = work(*arguments)
    skipped_seconds.append((times - 1) * (time.process_time() - started))
    return result


def _few_steps(trainer, seed, checkpoint, publish):
    """The quickest step counts, since the first also allocates the optimiser's state."""
    random, seconds = np.random.default_rng(seed), []
    checkpoint.resume(trainer.state)
    trainer.model.train()
    while len(seconds) < MOST_STEPS and sum(seconds) < ENOUGH_SECONDS:
        with checkpoint.changing():
            started = time.process_time()
            trainer.step(random.integers(len(trainer.task), size=trainer.options.batch_size))
            seconds.append(time.process_time() - started)
    skipped_seconds.append(trainer.total_steps * np.mean(seconds[1:] or seconds))
    if type(trainer.task).__name__ not in ("CodingTask", "ChunkTask"):  # theirs is all of dev
        _standing_for(trainer.epochs, trainer.task.evaluate, trainer.model)
    return trainer.history


def _few_notes(predict):
    def sampled(task, model, notes):
        sample = _standing_for(len(notes) / NOTES, predict, task, model, notes.take(np.arange(NOTES)))
        logits = np.random.default_rng(0).standard_normal((len(notes), sample.shape[1]), np.float32)
        # Scoring is slower where many codes are predicted, so the rest are as rare as a trained model's.
        notes_with = np.resize(task.data.lexicon.training_notes, sample.shape[1])
        logits += np.log((notes_with + 0.5) / len(task))
        return logits

    return sampled


def _few_passages(predict):
    def sampled(*arguments):
        *others, rows = arguments
        sample = _standing_for(max(len(rows) / PASSAGES, 1), predict, *others, rows[:PASSAGES])
        if isinstance(sample, dict):
            return {name: np.resize(values, len(rows)) for name, values in sample.items()}
        return np.resize(sample, len(rows)) + np.random.default_rng(0).standard_normal(len(rows), np.float32)

    return sampled


def _few_labels(fit):
    def sampled(job, classifier, x, truth, *others):
        labels = truth.shape[1]
        nearest, chosen = (
            np.arange(labels) * LABELS // labels,
            (2 * np.arange(LABELS) + 1) * labels // (2 * LABELS),
        )
        fitted = _standing_for(labels / LABELS, fit, job, classifier, x, truth[:, chosen], *others)
        return replace(fitted, weights=fitted.weights[nearest], bias=fitted.bias[nearest])

    return sampled


# A trainer -> what it calls to fit or predict everything, and its stand-in.
NOTE_TASK = ("coding_neural", "CodingTask", "predict", _few_notes)
CHUNK_TASK = ("stay_neural", "ChunkTask", "predict", _few_passages)
SAMPLED = {
    "coding_neural": NOTE_TASK,
    "coding_subwords": NOTE_TASK,
    "stay_neural": CHUNK_TASK,
    "stay_subwords": CHUNK_TASK,
    "language": ("language", "LanguageTask", "measure", _few_passages),
    "coding_linear": ("coding_linear", None, "fit_labels", _few_labels),
}


def _run_short(job, has_loop):
    if has_loop:
        importlib.import_module("clinrepro.training.loop").Trainer.fit = _few_steps
    if patch := SAMPLED.get(job.settings.get("trainer", "").rpartition(".")[2]):
        module, kind, name, stand_in = patch
        owner = importlib.import_module(f"clinrepro.tasks.{module}")
        owner = getattr(owner, kind) if kind else owner
        setattr(owner, name, stand_in(getattr(owner, name)))
    with redirect_stdout(StringIO()):
        run(replace(job, setup=job.setup | {"gpu": "never", "checkpoint_minutes": 0}))
    done = Job.load(job.output("record"))
    usage = {"seconds": time.process_time() + sum(skipped_seconds)}
    done.write(job.output("record"), done.results, done.usage | usage)


def rehearse(job):
    has_loop = is_neural(job)
    with ProcessPoolExecutor(1, WITH_TORCH if has_loop else multiprocessing.get_context("spawn")) as pool:
        pool.submit(_run_short, shortened(job), has_loop).result()
