"""Keeps importing while `clinrepro ui` serves, so that the curves of running jobs are live."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path

from clinrepro.jobs import read_json
from clinrepro.planning.layout import SERVER, forget_imports_if_database_is_gone
from clinrepro.tracking.database import open_database
from clinrepro.tracking.folders import Importer
from clinrepro.tracking.server import open_server
from clinrepro.tracking.store import Store

PAUSE_SECONDS = 5
PAUSE_AFTER_FAULT_SECONDS = 60


class _Destination:
    def __init__(self, open_store: Callable[[], AbstractContextManager[Store]]) -> None:
        self._open, self._importer, self._paused_until = open_store, Importer(), 0.0

    def update(self) -> None:
        try:
            if time.monotonic() >= self._paused_until and self._importer.has_news():
                with self._open() as store:
                    self._importer.run(store)
        except Exception as error:  # the page must outlive a server that is down, or a disk that is full
            print(f"clinrepro: importing will be tried again. {error}", file=sys.stderr, flush=True)
            self._paused_until = time.monotonic() + PAUSE_AFTER_FAULT_SECONDS


def watch(page_process: int) -> None:
    """Until the parent process, which serves the page, has ended."""
    database, servers = _Destination(open_database), dict[tuple[str, str], _Destination]()
    while os.getppid() == page_process:
        forget_imports_if_database_is_gone()
        database.update()
        if (server := read_json(SERVER) if Path(SERVER).exists() else {}).get("uri"):
            address = server["uri"], server["prefix"]
            servers.setdefault(address, _Destination(partial(open_server, *address))).update()
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        watch(int(sys.argv[1]))
