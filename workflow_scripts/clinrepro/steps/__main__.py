"""Runs one job: python -m clinrepro.steps STEP SPEC --context JSON [--log FILE].

`snakemake --printshellcmds` shows each job's command, which can be replayed by hand. This uses
argparse and imports one step, because start-up is paid by every job.
"""

import argparse
import importlib
import json
import os
import platform
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from clinrepro.cluster.turns import taking_turn
from clinrepro.errors import Stopped, UserError
from clinrepro.failures import Failure
from clinrepro.jobs import Job, digest, read_json
from clinrepro.planning.modules import code_digest, package_digest

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def peak_memory_mb() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20
    # On Linux getrusage would report Snakemake's peak, which a job inherits.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


@contextmanager
def handling_stops(handler: Callable[[], None]) -> Iterator[None]:
    earlier = {number: signal.signal(number, lambda *_: handler()) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, earlier_handler in earlier.items():
            signal.signal(number, earlier_handler)


def run(job: Job) -> None:
    if digest({role: job.need(role).fingerprint for role in job.needs}) != job.upstream:
        raise UserError(
            "its inputs were made with other settings or code. Run the workflow without limits first."
        )
    # A job can wait days in a queue. The record must not credit new code's work to the old.
    if package_digest() != job.setup["package"] and code_digest(job.setup["modules"]) != job.setup["code"]:
        raise UserError("clinrepro's code changed after this job was planned. Start the workflow again.")
    job.output("record").parent.mkdir(parents=True, exist_ok=True)
    for path in (*map(job.output, job.outputs), job.failure_file, job.progress_file):
        path.unlink(missing_ok=True)
    started = time.time()
    step = getattr(importlib.import_module(f"clinrepro.steps.{job.step}"), job.step)
    if "checkpoint" not in step.__annotations__:
        results = step(job)
        usage = {"started": started, "seconds": time.time() - started, "peak_memory_mb": peak_memory_mb()}
        job.write(job.output("record"), results, usage)
        return

    from clinrepro.checkpoints import Checkpoint  # with NumPy, which other steps may do without

    inputs = {role: read_json(record) for role, record in job.needs.items()}
    key = digest([job.fingerprint, job.setup["code"], inputs])
    checkpoint = Checkpoint(job.checkpoint_file, key, 60 * job.setup["checkpoint_minutes"])
    with handling_stops(checkpoint.stop):
        results = step(job, checkpoint)
        job.write(job.output("record"), results, checkpoint.usage | {"peak_memory_mb": peak_memory_mb()})
    checkpoint.discard()
    job.progress_file.unlink(missing_ok=True)


def _write_output_to(log: Path) -> None:
    """Snakemake deletes a log before each attempt, so it is a link to a file that every attempt adds to."""
    kept = Path("kept", log.name)
    (log.parent / kept).parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)
    log.symlink_to(kept)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    names = ("SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")
    given = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    where = f"process {os.getpid()} on {platform.node()}"  # `ps` shows forked jobs alike
    print("=====", time.strftime("%Y-%m-%d %H:%M:%S"), where, sys.executable, *given, flush=True)


def _stop() -> NoReturn:
    raise Stopped


def _json_or_file(argument: str) -> object:
    return json.loads(argument) if argument.startswith("{") else read_json(argument)


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m clinrepro.steps")
    parser.add_argument("step")
    parser.add_argument("spec", type=_json_or_file)
    parser.add_argument("--context", type=_json_or_file, required=True)
    parser.add_argument("--log", type=Path)
    arguments = parser.parse_args(words)
    job = Job(step=arguments.step, **arguments.spec, **arguments.context)

    # A library's output or traceback can quote a record, so it goes to the private log alone.
    console = os.fdopen(os.dup(2), "w", buffering=1)
    if arguments.log:
        _write_output_to(arguments.log)
    for number in STOP_SIGNALS:  # Slurm may send several, and a second must not cut the report short
        signal.signal(number, signal.SIG_IGN)
    try:
        with handling_stops(_stop), taking_turn(job):
            run(job)
    except (Exception, Stopped) as error:
        failure = Failure.of(error, job.step)
        failure.save(job)
        print("Told to stop." if failure.kind == "stopped" else traceback.format_exc(), flush=True)
        print(f"\n{failure.message(job, arguments.log)}\n", file=console)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
