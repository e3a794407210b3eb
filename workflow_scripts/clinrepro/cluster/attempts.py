"""Decides whether a job that Slurm ended is tried again, and with how much more memory."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from clinrepro.checkpoints import read_header
from clinrepro.failures import AGAIN, Failure, more_memory
from clinrepro.jobs import Job, Json, refresh, write_json
from clinrepro.planning.graph import last_run


def _explain(job: Job, state: str, slurm_log: Path) -> Failure:
    own = Failure.left_by(job)
    if state == "OUT_OF_MEMORY":
        return Failure("fault", f"it ran out of memory. {more_memory(job.step)}")
    if state == "TIMEOUT":
        return Failure(
            "stopped",
            f"it ran out of time. Raise `resources: {{{job.step}: {{runtime: MINUTES}}}}` in the config, "
            "within `max_runtime` of slurm/config.yaml and the partition's limit.",
        )
    if own:
        return own
    # Slurm also says "cancelled" of a job that was killed outright, as some sites do at its memory limit.
    if state == "PREEMPTED" or (state == "CANCELLED" and not slurm_log.exists()):
        return Failure("stopped", f"Slurm {state.lower()} it. {AGAIN}")
    return Failure(
        "fault",
        f"it ended as {state} and left no reason. Its node may have failed, or may not see this folder; "
        f"Slurm's own log is {slurm_log}. If it was short of memory: {more_memory(job.step)}",
    )


@dataclass
class Attempts:
    job: Job
    on_gpu: bool
    fruitless: int = 0  # in a row
    setbacks: int = 0  # each doubles the memory
    _checkpoint: Json | None = None

    def __post_init__(self) -> None:
        self._record = last_run(self.job)  # of a job that is outdated, or forced to run again

    def begin(self) -> str:
        """Gives this submission's token, which ends any earlier one that is still alive."""
        refresh(self.job.output("record").parent)
        write_json(self.job.turn_file, token := uuid.uuid4().hex)
        self._checkpoint = read_header(self.job.checkpoint_file)
        self.job.failure_file.unlink(missing_ok=True)
        return token

    def is_finished(self) -> bool:
        """A job can be ended in the seconds between writing its record and leaving its node."""
        refresh(self.job.output("record").parent)
        return last_run(self.job) not in (None, self._record)

    def fail(self, state: str, slurm_log: Path) -> Failure:
        failure = _explain(self.job, state, slurm_log)
        failure.save(self.job)
        return failure

    def should_retry(self, retries: int) -> bool:
        """An attempt that saved progress uses up no retry, so a run can take any number of allocations."""
        failure = Failure.left_by(self.job)
        kind = failure.kind if failure else "fault"
        advanced = read_header(self.job.checkpoint_file) not in ({}, self._checkpoint)
        self.fruitless = 0 if advanced else self.fruitless + 1
        self.setbacks += kind == "fault"
        return kind != "refused" and retries > 0 and self.fruitless <= retries
