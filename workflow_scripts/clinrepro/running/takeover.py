"""Takes a folder over from a Snakemake that was killed, and whose jobs may still be running.

Each call of the workflow keeps a claim file, which it rewrites every few seconds and removes as it ends.
"""

import atexit
import itertools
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


def claim(on_slurm: bool) -> str:
    """Gives this call's name, which its Slurm jobs carry."""
    name = os.environ[VARIABLE] = f"clinrepro-{uuid.uuid4().hex[:12]}"
    CLAIMS.mkdir(exist_ok=True)
    path, ended = CLAIMS.absolute() / f"{name}.json", threading.Event()
    owner = {"host": platform.node(), "pid": os.getpid(), "on_slurm": on_slurm, "since": time.time()}
    write_json(path, owner)

    def beat() -> None:
        for count in itertools.takewhile(lambda _: not ended.wait(BEAT_SECONDS), itertools.count()):
            with suppress(OSError):
                write_json(path, owner | {"beat": count})

    def release() -> None:
        ended.set()
        thread.join()
        path.unlink(missing_ok=True)

    (thread := threading.Thread(target=beat, daemon=True)).start()
    atexit.register(release)
    return name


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
                "clinrepro: an earlier call was killed. Its unfinished jobs save and go on.", file=sys.stderr
            )
            if owner["on_slurm"]:
                slurm.cancel(path.stem)
            _stop_processes(path.stem)
            path.unlink()
            killed += 1
    return bool(killed and not running)
