"""Only a job's latest submission may write its files.

Slurm can run one job twice, as when sbatch timed out after it was accepted. Each submission writes a new
token beside the record, and a job that finds another there ends at once.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from clinrepro.jobs import Job, read_json, refresh

VARIABLE = "CLINREPRO_TURN"
CHECK_SECONDS = 3


def _end_unless_ours(job: Job, token: str) -> None:
    with suppress(OSError):  # a disk's passing fault is no news
        refresh(job.turn_file.parent)
        if not job.turn_file.exists() or read_json(job.turn_file) != token:
            print(f"clinrepro: {job.title} has been queued again, so this copy ends.", flush=True)
            os._exit(1)


@contextmanager
def taking_turn(job: Job) -> Iterator[None]:
    if not (token := os.environ.get(VARIABLE)):
        job.turn_file.unlink(missing_ok=True)  # a job on this machine goes before any that is queued
        yield
        return
    _end_unless_ours(job, token)
    done = threading.Event()

    def watch() -> None:
        while not done.wait(CHECK_SECONDS):
            _end_unless_ours(job, token)

    (thread := threading.Thread(target=watch, daemon=True)).start()
    yield
    done.set()
    thread.join()
    job.turn_file.unlink(missing_ok=True)
