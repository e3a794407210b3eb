"""Saves a long job's state by the clock and when told to stop, so that a later attempt goes on from there.

A checkpoint is no declared output, since Snakemake deletes those before every attempt.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from clinrepro.errors import Stopped
from clinrepro.jobs import Json

MAX_SAVING_SHARE = 0.05  # of a job's time, however large its state or slow its disk


@dataclass(frozen=True)
class State:
    arrays: dict[str, NDArray[Any]]
    values: Json


def read_header(path: Path) -> Json:
    """What a checkpoint says of itself. Empty where there is none, or only a damaged one."""
    try:
        with safe_open(path, "numpy") as file:
            return dict(json.loads(file.metadata()["header"]))
    except (FileNotFoundError, SafetensorError):
        return {}


class Checkpoint:
    """Work is done in `with checkpoint.changing():` blocks. Between them the state is whole, and is saved."""

    def __init__(self, path: Path, key: str, interval_seconds: float) -> None:
        """`key` stands for the settings, code and inputs. A checkpoint under another key is never used."""
        self.path, self._key, self._interval = path, key, interval_seconds
        header = read_header(path)
        self._header = header if header.get("key") == key else {}
        if path.exists() and not self._header:
            print("Starting afresh: the checkpoint is from other settings, code or inputs, or is damaged.")
        self._opened, self._started = time.monotonic(), time.time()
        self._due = self._opened + interval_seconds
        self._state: Callable[[], State] | None = None
        self._changes = self._saved_changes = self._header.get("changes", 0)
        self._busy = self._must_stop = False

    @property
    def usage(self) -> Json:
        """Over all the attempts whose work is kept."""
        earlier: Json = self._header.get("usage", {"started": self._started, "seconds": 0, "attempts": 0})
        seconds = earlier["seconds"] + time.monotonic() - self._opened
        return earlier | {"ended": time.time(), "seconds": seconds, "attempts": earlier["attempts"] + 1}

    def resume(self, state: Callable[[], State]) -> State | None:
        """Give the saved state, if there is one. `state` is what to save from now on."""
        self._state = state
        return State(load_file(self.path), self._header["values"]) if self._header else None

    @contextmanager
    def changing(self) -> Iterator[None]:
        self._busy = True
        yield
        self._changes += 1
        if time.monotonic() >= self._due:
            self._save()
        self._busy = False
        if self._must_stop:
            self.stop()

    def stop(self) -> None:
        """For a signal's handler: save and end the job, now or as soon as the state is whole."""
        self._must_stop = True
        if not self._busy:
            self._busy = True
            self._save()
            raise Stopped

    def _save(self) -> None:
        if self._state is None or self._changes == self._saved_changes:
            return
        began, state = time.monotonic(), self._state()
        header = {"key": self._key, "changes": self._changes, "usage": self.usage, "values": state.values}
        partial = Path(f"{self.path}.{os.getpid()}.partial")
        self._remove_partial_files()
        save_file(state.arrays, partial, {"header": json.dumps(header)})
        with partial.open("rb") as file:
            os.fsync(file.fileno())  # or a node's crash could leave the name with nothing behind it
        partial.replace(self.path)
        self._saved_changes, now = self._changes, time.monotonic()
        self._due = now + max(self._interval, (now - began) / MAX_SAVING_SHARE)

    def _remove_partial_files(self) -> None:
        for path in self.path.parent.glob(f"{self.path.name}.*.partial"):  # of attempts killed as they saved
            path.unlink(missing_ok=True)

    def discard(self) -> None:
        self._state = None
        self.path.unlink(missing_ok=True)
        self._remove_partial_files()
