"""Slurm's own commands. None of those used needs its accounting database."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from clinrepro.errors import UserError

ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
SUBMIT_LIMIT = "(Max|Grp)Submit"
NO_ANSWER = "Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted"
UP = ("idle", "mixed", "allocated", "completing")
CANCEL_SECONDS = 300


class SlurmError(UserError):
    pass


def _call(*command: str) -> list[str]:
    # A user's own filters would hide our jobs.
    hidden = ("SQUEUE_", "SINFO_", "SCANCEL_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL
        )
    except FileNotFoundError:
        raise SlurmError(
            f"`{command[0]}` is not on the PATH. Use a login node, and load its Slurm module if it has one."
        ) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"`{command[0]}` gave no answer in two minutes.") from None
    if done.returncode:
        raise SlurmError(" ".join(done.stderr.split()) or f"`{command[0]}` failed.")
    return done.stdout.splitlines()


@dataclass(frozen=True)
class Nodes:
    """Like nodes of one partition."""

    partition: str
    is_default: bool
    max_minutes: int | None
    mem_mb: int
    cpus: int
    gres: str
    is_up: bool


def _minutes(limit: str) -> int | None:
    """From [days-][hours:]minutes:seconds."""
    days, _, clock = limit.rpartition("-")
    if not clock[:1].isdigit():
        return None
    hours, minutes, _ = ["0", *clock.split(":")][-3:]
    return int(days or 0) * 1440 + int(hours) * 60 + int(minutes)


def nodes() -> list[Nodes]:
    lines = _call("sinfo", "--all", "--exact", "--noheader", "--format=%P|%l|%m|%c|%G|%T")
    return [
        Nodes(name.rstrip("*"), "*" in name, _minutes(limit), int(memory), int(cpus), gres, state in UP)
        for name, limit, memory, cpus, gres, state in (line.split("|") for line in lines if "|" in line)
    ]


def refusal(options: Sequence[str]) -> str | None:
    """Why Slurm would not take or start such a job now. Nothing is queued."""
    try:
        _call("sbatch", "--test-only", *options, "--wrap=true")
    except SlurmError as error:
        return str(error)
    return None


def states(name: str) -> dict[str, tuple[str, str]]:
    """Each job of that name: its state and the reason, by id. Slurm forgets a job soon after its end."""
    lines = _call("squeue", "--all", "--states=all", "--noheader", f"--name={name}", "--format=%i|%T|%r")
    return {
        job: (state, reason) for job, state, reason in (line.split("|", 2) for line in lines if "|" in line)
    }


def user_has_jobs() -> bool:
    return any(line.isdigit() for line in _call("squeue", "--all", f"--user={os.getuid()}", "--format=%A"))


def cancel_job(job: str) -> None:
    _call("scancel", job)


def cancel(name: str) -> None:
    """Cancel the jobs of that name, and wait while they save."""

    def left() -> int:
        return sum(state not in ENDED for state, _ in states(name).values())

    if left():
        _call("scancel", f"--name={name}")
        deadline = time.monotonic() + CANCEL_SECONDS  # a job on a dead node stays "completing"
        while left() and time.monotonic() < deadline:
            time.sleep(2)
