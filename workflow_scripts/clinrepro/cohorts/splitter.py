"""The one splitter.

Patients are ranked by a hash of their id, so the order of rows and the library versions change nothing.
"""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from clinrepro.cohorts.overlap import SPLITS
from clinrepro.errors import UserError


def patient_keys(subjects: Iterable[bytes], seed: int) -> NDArray[np.uint64]:
    prefix = f"{seed}/".encode()
    digests = b"".join([hashlib.sha256(prefix + subject).digest()[:8] for subject in subjects])
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def split_keys(keys: NDArray[np.uint64], shares: Mapping[str, float]) -> NDArray[np.int8]:
    """Give each held-out split its share of patients, at least one, and `train` the rest. Indexes SPLITS."""
    splits, ranked = np.full(len(keys), SPLITS.index("train"), np.int8), np.argsort(keys, kind="stable")
    for split in sorted(shares, key=SPLITS.index, reverse=True):
        held_out, ranked = np.split(ranked, [max(1, round(shares[split] * len(keys)))])
        splits[held_out] = SPLITS.index(split)
    if not len(ranked):
        raise UserError(f"{len(keys)} patient(s) are too few to split.")
    return splits


def split_patients(subjects: Iterable[str], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    distinct = sorted(set(subjects))
    splits = split_keys(patient_keys(map(str.encode, distinct), seed), shares)
    return {subject: SPLITS[split] for subject, split in zip(distinct, splits.tolist(), strict=True)}
