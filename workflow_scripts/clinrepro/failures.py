"""Why an attempt at a job failed, in words that hold nothing from a record."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from clinrepro.errors import MachineError, Stopped, UserError
from clinrepro.jobs import Job, read_json, write_json

AGAIN = "Run the same command again, and it goes on from its last checkpoint."


def more_memory(step: str) -> str:
    return f"Give it more under `resources: {{{step}: {{mem_mb: ...}}}}` in the config."


@dataclass(frozen=True)
class Failure:
    # A refused job would be refused again. One with an unknown fault may have been short of memory.
    kind: Literal["refused", "stopped", "machine", "fault"]
    reason: str
    node: str | None = None  # in Slurm, the machine at fault

    @classmethod
    def of(cls, error: BaseException, step: str) -> "Failure":
        if isinstance(error, Stopped):
            return cls("stopped", f"it was told to stop. {AGAIN}")
        if isinstance(error, MachineError):
            return cls("machine", str(error), os.environ.get("SLURMD_NODENAME"))
        if isinstance(error, UserError):
            return cls("refused", str(error))
        if isinstance(error, MemoryError):
            return cls("fault", f"it ran out of memory. {more_memory(step)}")
        if isinstance(error, OSError) and error.strerror:
            return cls("machine", f"{error.strerror}. Check the space, quota and permissions of results/.")
        return cls("fault", f"{type(error).__name__}. The traceback at the end of the log says where.")

    @classmethod
    def left_by(cls, job: Job) -> "Failure | None":
        return cls(**read_json(job.failure_file)) if job.failure_file.exists() else None

    def save(self, job: Job) -> None:
        job.failure_file.parent.mkdir(parents=True, exist_ok=True)
        write_json(job.failure_file, asdict(self))

    def message(self, job: Job, log: Path | str | None) -> str:
        return f"clinrepro: {job.title} failed: {self.reason}" + (f"\n  Log: {log}" if log else "")
