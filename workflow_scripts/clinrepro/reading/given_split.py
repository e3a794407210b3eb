"""Checks a split of patients that a source brings with it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.errors import UserError


def is_whole(splits: pa.ChunkedArray, path: Path, advice: str) -> bool:
    """Whether it has train, dev and test. With no dev, some training patients become dev later."""
    named = pc.unique(splits.drop_null()).to_pylist()
    for split in ("train", "test"):
        if named and split not in named:
            raise UserError(f"{path} has no {split} patient. {advice} to have a split made.")
    return "dev" in named
