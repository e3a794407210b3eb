"""What the planner hands to a step, and the record that a finished step leaves beside its outputs."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from clinrepro.errors import UserError

FORMAT_VERSION = 1
Json = dict[str, Any]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path | str) -> Any:
    return json.loads(Path(path).read_bytes())


def refresh(folder: Path) -> None:
    """Listing a folder makes NFS drop what it remembers of files that were not there."""
    folder.mkdir(parents=True, exist_ok=True)
    list(folder.iterdir())


def write_json(path: Path | str, value: object) -> None:
    """Write whole or not at all, so that a record's presence means that its job finished."""
    partial = Path(f"{path}.{os.getpid()}.partial")
    partial.write_text(json.dumps(value, indent=1) + "\n")
    partial.replace(path)


@dataclass(frozen=True)
class Job:
    step: str
    names: dict[str, str]  # the rule's wildcards
    settings: Json
    code: str  # digest of the modules that do the work
    needs: dict[str, str]  # role -> the record of an earlier job
    upstream: str  # digest of those jobs' fingerprints
    fingerprint: str  # digest of settings, code and upstream
    recipe: str  # digest of the user's choices alone, which tells an upgrade from a change of config
    outputs: dict[str, str]
    # Filled in when the job has finished:
    results: Json = field(default_factory=dict)
    usage: Json = field(default_factory=dict)
    format: int = FORMAT_VERSION
    # A change to the rest reruns nothing:
    files: dict[str, str] = field(default_factory=dict)  # the user's; `settings` holds their digests
    labels: dict[str, str] = field(default_factory=dict)  # for MLflow
    setup: Json = field(default_factory=dict)  # how to run it here; see planning/graph.py

    @classmethod
    def load(cls, record: Path | str) -> "Job":
        values = read_json(record)
        if values["format"] > FORMAT_VERSION:
            raise UserError(f"{record} was written by a newer clinrepro. Upgrade to read it.")
        return cls(**values)

    def need(self, role: str) -> "Job":
        return Job.load(self.needs[role])

    def output(self, name: str) -> Path:
        return Path(self.outputs[name])

    @property
    def title(self) -> str:
        return f"{self.step} {'/'.join(self.names.values())}".strip()

    @property
    def checkpoint_file(self) -> Path:
        return self.output("record").with_suffix(".checkpoint")

    @property
    def progress_file(self) -> Path:
        """The record so far, of a run that is not finished."""
        return self.output("record").with_suffix(".progress")

    @property
    def failure_file(self) -> Path:
        """Why the last attempt failed, in words fit for the console."""
        return self.output("record").with_suffix(".failure")

    @property
    def turn_file(self) -> Path:
        """See cluster/turns.py."""
        return self.output("record").with_suffix(".turn")

    def write(self, path: Path, results: Json, usage: Json) -> None:
        write_json(path, asdict(replace(self, results=results, usage=usage, setup={})))
