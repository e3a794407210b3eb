"""On one machine, a job is forked from a process that has already imported its heaviest library.

That saves two seconds a job for PyTorch or MLflow. The job is still a process of its own, with its own log,
signals and memory, and outlives a Snakemake that is killed. Steps and models are imported after the fork.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from clinrepro.steps.__main__ import main

# By the first of these that a job imports.
PRELOADED = {
    "torch": ("torch", "pydantic.main"),
    "mlflow": ("mlflow.store.tracking.sqlalchemy_store",),
    "sklearn": ("sklearn.linear_model", "pydantic.main"),
    "scipy": ("scipy.sparse", "scipy.special"),
    "pyarrow": ("pyarrow.compute", "pyarrow.parquet", "pandas", "pydantic.main"),  # its arrays load pandas
}


def heaviest(imported: Collection[str]) -> str | None:
    return next((library for library in PRELOADED if library in imported), None)


class Forks:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[subprocess.Popen[bytes], socket.socket]] = {}
        self._lock = threading.Lock()
        atexit.register(self.close)

    def close(self) -> None:
        """Waiting for the parents has their jobs counted in this command's processor time."""
        while self._parents:
            process, channel = self._parents.popitem()[1]
            channel.close()
            process.wait()

    def _channel(self, library: str, environment: Mapping[str, str]) -> socket.socket:
        """A parent for each environment, since libraries read their number of threads as they load."""
        key = json.dumps([library, environment])
        with self._lock:
            if key not in self._parents or self._parents[key][0].poll() is not None:
                ours, theirs = socket.socketpair()
                with theirs:
                    process = subprocess.Popen(
                        [sys.executable, "-P", "-m", __name__, library, str(theirs.fileno())],
                        env={**os.environ, **environment},
                        pass_fds=[theirs.fileno()],
                    )
                self._parents[key] = process, ours
            return self._parents[key][1]

    def run(self, library: str, environment: Mapping[str, str], arguments: Sequence[str]) -> bool:
        """As `python -m clinrepro.steps ARGUMENTS`. Gives whether it succeeded, once it has ended."""
        ours, theirs = socket.socketpair()
        with ours, suppress(ConnectionError):  # it was killed before it began
            with theirs:
                socket.send_fds(self._channel(library, environment), [b"."], [theirs.fileno()])
            ours.sendall(json.dumps(arguments).encode() + b"\n")
            with ours.makefile("rb") as answer:
                return answer.read() == b"0"
        return False


def _leave() -> None:
    """Taking the libraries apart would copy every page that is shared with the parent."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _serve(library: str, channel: socket.socket) -> None:
    """Until the workflow's end of the channel is closed. Each message brings a connection for one job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # without a traceback
    atexit.register(_leave)  # before the libraries' own hooks, so that it runs after them
    with suppress(Exception):  # each job meets the fault again, and reports it
        for module in PRELOADED[library]:
            importlib.import_module(module)
    gc.freeze()
    # Arrow's import starts a thread for jemalloc, which is made to be forked.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", module=__name__)
    signal.signal(signal.SIGCHLD, lambda *_: _reap(os.WNOHANG))
    while connections := socket.recv_fds(channel, 1, 1)[1]:
        (connection,) = connections
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            channel.close()
            os.set_inheritable(connection, False)
            with open(connection, "rb", closefd=False) as request:
                status = main(json.loads(request.readline()))
            with suppress(ConnectionError):
                os.write(connection, str(status).encode())
            return
        os.close(connection)
    _reap(0)


if __name__ == "__main__":
    _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
