"""Takes a folder over from a Snakemake that was killed, and whose jobs may still be running.

Each call of the workflow keeps a claim file, which it rewrites every few seconds and removes as it ends.
"""

import atexit
import os
import platform
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from clinrepro.cluster import slurm
from clinrepro.jobs import Json, read_json, write_json
from clinrepro.planning.layout import PRIVATE

CLAIMS = Path(PRIVATE, "claims")
VARIABLE = "CLINREPRO_CLAIM"  # marks the processes that a call starts
BEAT_SECONDS, SILENCE_SECONDS = 5, 30


class Claim:
    def __init__(self) -> None:
        self.name = os.environ[VARIABLE] = f"clinrepro-{uuid.uuid4().hex[:12]}"  # and of its Slurm jobs
        self._path, self._ended = CLAIMS.absolute() / f"{self.name}.json", threading.Event()
        self._owner = {"host": platform.node(), "pid": os.getpid(), "since": time.time(), "on_slurm": False}
        self._writing = threading.Lock()
        CLAIMS.mkdir(exist_ok=True)
        write_json(self._path, self._owner)
        threading.Thread(target=self._beat, daemon=True).start()
        atexit.register(self._release)

    def renew(self, **changes: bool) -> None:
        """`on_slurm`: whether jobs may be in the queue. A call that was suspended may have been replaced."""
        with self._writing:
            if self._ended.is_set():
                return
            if not self._path.exists():
                print(
                    "clinrepro: another call has taken this folder over, so this one ends.", file=sys.stderr
                )
                os._exit(1)  # Snakemake's own way out would remove that call's locks
            self._owner |= changes
            write_json(self._path, self._owner | {"beat": time.time()})

    def _beat(self) -> None:
        while not self._ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                self.renew()

    def _release(self) -> None:
        with self._writing:
            self._ended.set()
            if not self._owner["on_slurm"]:
                self._path.unlink(missing_ok=True)


def _is_alive(path: Path, owner: Json) -> bool:
    if owner["host"] == platform.node():
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(owner["pid"])  # a younger one has only inherited the number
            return bool(
                process.create_time() < owner["since"] + 5 and process.status() != psutil.STATUS_ZOMBIE
            )
        return False
    print(f"clinrepro: checking whether the call on {owner['host']} is still running.", file=sys.stderr)
    deadline = time.monotonic() + SILENCE_SECONDS  # by content, since two machines' clocks may differ
    while time.monotonic() < deadline:
        time.sleep(1)
        if read_json(path) != owner:
            return True
    return False


def _stop_processes(name: str) -> None:
    processes = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(VARIABLE) == name
    ]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    deadline = time.monotonic() + slurm.CANCEL_SECONDS
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.1)


def take_over() -> bool:
    """Stop the jobs of killed calls, which makes them save. Gives whether their locks can be removed."""
    killed, running = 0, 0
    for path in CLAIMS.glob("*.json"):
        with suppress(FileNotFoundError):  # it has just ended
            if _is_alive(path, owner := read_json(path)):
                print(
                    f"clinrepro: also running here: process {owner['pid']} on {owner['host']}.",
                    file=sys.stderr,
                )
                running += 1
                continue
            print(
                "clinrepro: an earlier call was cut short. Its unfinished jobs save and go on.",
                file=sys.stderr,
            )
            if owner["on_slurm"]:
                slurm.cancel(path.stem)
            _stop_processes(path.stem)
            path.unlink()
            killed += 1
    return bool(killed and not running)
