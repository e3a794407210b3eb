"""Fits one scikit-learn classifier a label, side by side, resuming from a checkpoint."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from joblib import Parallel, delayed, parallel_config
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from clinrepro.checkpoints import Checkpoint, State
from clinrepro.jobs import Job, Json
from clinrepro.training.progress import Progress

SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Fitted:
    weights: sparse.csr_matrix  # [labels, features]
    bias: NDArray[np.float32]
    hardware: Json

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {part: getattr(self.weights, part) for part in SPARSE_PARTS} | {"bias": self.bias}

    @property
    def parameters(self) -> int:
        return int(self.weights.nnz + len(self.bias))

    def logits(self, x: sparse.csr_matrix) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = (self.weights @ x.T).toarray("F").T
        logits += self.bias
        return logits


def _fit_label(
    classifier: Any, x: sparse.csr_matrix, truth: NDArray[np.bool_]
) -> tuple[sparse.csr_matrix, float]:
    if truth.all() or not truth.any():
        return sparse.csr_matrix((1, x.shape[1]), dtype=np.float32), np.inf if truth.any() else -np.inf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # CAML's baseline stops after 20 passes by design
        fitted = sklearn.clone(classifier).fit(x, truth)
    return sparse.csr_matrix(fitted.coef_, dtype=np.float32), float(fitted.intercept_[0])


def fit_labels(
    job: Job,
    classifier: Any,
    x: sparse.csr_matrix,
    truth: NDArray[np.bool_],
    checkpoint: Checkpoint,
    words: tuple[str, str],
) -> Fitted:
    """`words` name the examples and one label, for the log."""
    examples, label = words
    if "random_state" in classifier.get_params():
        classifier.set_params(random_state=job.settings["seed"])
    workers = int(os.environ.get("OMP_NUM_THREADS", "1"))  # Snakemake sets this to the job's threads
    hardware = {"device": "cpu", "threads": workers, "sklearn": sklearn.__version__}
    job.write(job.progress_file, {"hardware": hardware, "curves": []}, checkpoint.usage)

    print(f"Training on {len(truth):,} {examples} and {truth.shape[1]:,} {label}s: {hardware}", flush=True)
    rows: list[sparse.csr_matrix] = []
    biases: list[float] = []

    def so_far() -> Fitted:
        rows[:] = [sparse.vstack(rows, format="csr")]
        return Fitted(rows[0], np.array(biases, np.float32), hardware)

    if saved := checkpoint.resume(lambda: State(so_far().arrays, {})):
        biases += saved.arrays["bias"].tolist()
        parts = tuple(saved.arrays[part] for part in SPARSE_PARTS)
        rows.append(sparse.csr_matrix(parts, (len(biases), x.shape[1])))
        print(f"Resuming after {label} {len(biases)}.", flush=True)
    progress = Progress(truth.shape[1], len(biases))
    with parallel_config("loky", inner_max_num_threads=1):  # or each process would take all the threads
        parallel = Parallel(workers, return_as="generator")
    for row, intercept in parallel(
        delayed(_fit_label)(classifier, x, column) for column in truth.T[len(biases) :]
    ):
        with checkpoint.changing():
            rows.append(row)
            biases.append(intercept)
        if progress.is_due() or len(biases) == progress.total:
            progress.report(len(biases), f"{label} {len(biases)}/{progress.total}")
    return so_far()
