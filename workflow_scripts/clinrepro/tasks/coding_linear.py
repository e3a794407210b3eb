"""Trains a scikit-learn baseline, one classifier a code, and writes the same files as a neural run."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from scipy import sparse

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job, Json
from clinrepro.tasks.coding_data import load_data, save_run
from clinrepro.tasks.coding_options import LinearOptions
from clinrepro.text.documents import Documents
from clinrepro.training.linear import fit_labels

Keys = NDArray[np.int64]


@dataclass(frozen=True)
class LinearModel:
    """A model says which features a note has and which classifier weighs them."""

    keys: Any  # a note's word ids -> one integer key for each occurrence of a feature
    counts: bool  # whether a feature's value is its count, or 1
    min_notes: int  # training notes that must hold a feature
    classifier: Any  # an unfitted scikit-learn linear classifier
    layout: Literal["csr", "csc"] = "csr"  # which the classifier reads without a copy


def _choose_features(model: LinearModel, notes: Documents) -> Keys:
    present = np.concatenate(
        [np.unique(model.keys(notes[row]), return_counts=True)[0] for row in range(len(notes))]
    )
    keys, notes_with = np.unique(present, return_counts=True)
    return keys[notes_with >= min(model.min_notes, int(notes_with.max()))]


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


def fit(job: Job, module: Any, options: LinearOptions, checkpoint: Checkpoint) -> Json:
    data = load_data(job, options.max_tokens)
    model: LinearModel = module.build(options, data.lexicon)
    features = _choose_features(model, data.train.tokens)
    x = _matrix(model, features, data.train.tokens).asformat(model.layout)
    fitted = fit_labels(job, model.classifier, x, data.train.truth, checkpoint, ("notes", "code"))
    del x
    save_file(fitted.arrays | {"features": features}, job.output("weights"))
    dev, test = (fitted.logits(_matrix(model, features, notes)) for notes in (data.dev.tokens, data.test))
    summary = save_run(job, data, dev, test) | {"parameters": fitted.parameters}
    return {"summary": summary, "hardware": fitted.hardware, "curves": []}
