"""Trains a scikit-learn baseline, one classifier a code, and writes the same files as a neural run."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed
from numpy.typing import NDArray
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from clinrepro.checkpoints import Checkpoint, State
from clinrepro.jobs import Job, Json
from clinrepro.tasks.coding_data import load_data, save_run
from clinrepro.tasks.coding_options import LinearOptions
from clinrepro.text.documents import Documents
from clinrepro.training.progress import Progress

Keys = NDArray[np.int64]
SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class LinearModel:
    """A model says which features a note has and which classifier weighs them."""

    keys: Any  # a note's word ids -> one integer key for each occurrence of a feature
    counts: bool  # whether a feature's value is its count, or 1
    min_notes: int  # training notes that must hold a feature
    classifier: Any  # an unfitted scikit-learn linear classifier


def _choose_features(model: LinearModel, notes: Documents) -> Keys:
    present = np.concatenate(
        [np.unique(model.keys(notes[row]), return_counts=True)[0] for row in range(len(notes))]
    )
    keys, notes_with = np.unique(present, return_counts=True)
    return keys[notes_with >= min(model.min_notes, notes_with.max())]


def _matrix(model: LinearModel, features: Keys, notes: Documents) -> sparse.csr_matrix:
    columns, values = [], []
    for row in range(len(notes)):
        keys, counts = np.unique(model.keys(notes[row]), return_counts=True)
        found = np.searchsorted(features, keys).clip(max=len(features) - 1).astype(np.int32)
        known = features[found] == keys
        columns.append(found[known])
        values.append(counts[known].astype(np.float32) if model.counts else np.ones(known.sum(), np.float32))
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csr_matrix(
        (np.concatenate(values), np.concatenate(columns), starts), (len(notes), len(features))
    )


def _fit_code(
    classifier: Any, x: sparse.csr_matrix, truth: NDArray[np.bool_]
) -> tuple[sparse.csr_matrix, float]:
    if truth.all() or not truth.any():
        return sparse.csr_matrix((1, x.shape[1]), dtype=np.float32), np.inf if truth.any() else -np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # CAML's baseline stops after 20 passes by design
        fitted = sklearn.clone(classifier).fit(x, truth)
    return sparse.csr_matrix(fitted.coef_, dtype=np.float32), float(fitted.intercept_[0])


def fit(job: Job, module: Any, options: LinearOptions, checkpoint: Checkpoint) -> Json:
    data = load_data(job, options.max_tokens)
    model: LinearModel = module.build(options, data.lexicon)
    features = _choose_features(model, data.train.tokens)
    x = _matrix(model, features, data.train.tokens)
    classifier = model.classifier.set_params(random_state=job.settings["seed"])
    # Snakemake sets this to the job's threads. Processes, because liblinear's threads share one generator.
    workers = int(os.environ.get("OMP_NUM_THREADS", "1"))
    hardware = {"device": "cpu", "threads": workers, "sklearn": sklearn.__version__}
    job.write(job.progress_file, {"hardware": hardware, "curves": []}, checkpoint.usage)

    print(f"Training on {x.shape[0]:,} notes and {len(data.lexicon.codes):,} codes: {hardware}", flush=True)
    rows: list[sparse.csr_matrix] = []
    biases: list[float] = []

    def state() -> State:
        rows[:] = [sparse.vstack(rows, format="csr")]
        arrays = {part: getattr(rows[0], part) for part in SPARSE_PARTS}
        return State(arrays | {"bias": np.array(biases, np.float32)}, {})

    if saved := checkpoint.resume(state):
        biases += saved.arrays["bias"].tolist()
        parts = tuple(saved.arrays[part] for part in SPARSE_PARTS)
        rows.append(sparse.csr_matrix(parts, (len(biases), len(features))))
        print(f"Resuming after code {len(biases)}.", flush=True)
    progress = Progress(len(data.lexicon.codes), len(biases))
    for row, intercept in Parallel(workers, return_as="generator")(
        delayed(_fit_code)(classifier, x, truth) for truth in data.train.truth.T[len(biases) :]
    ):
        with checkpoint.changing():
            rows.append(row)
            biases.append(intercept)
        if progress.is_due() or len(biases) == progress.total:
            progress.report(len(biases), f"code {len(biases)}/{progress.total}")

    arrays = state().arrays
    weights, bias = rows[0], arrays["bias"]
    save_file(arrays | {"features": features}, job.output("weights"))
    dev, test = (
        np.ascontiguousarray((weights @ _matrix(model, features, notes).T).toarray().T + bias)
        for notes in (data.dev.tokens, data.test)
    )
    summary = save_run(job, data, dev, test) | {"parameters": weights.nnz + len(bias)}
    return {"summary": summary, "hardware": hardware, "curves": []}
