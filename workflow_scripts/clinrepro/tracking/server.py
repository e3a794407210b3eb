"""Opens a lab's MLflow server, which gets the same entries as the project's own database."""

import os
import re
import textwrap
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow.exceptions import MlflowException

from clinrepro.jobs import read_json, write_json
from clinrepro.planning.layout import PRIVATE
from clinrepro.tracking.store import Store

PROJECT = Path(PRIVATE, "project.json")


class Undelivered(Exception):
    pass


@contextmanager
def open_server(uri: str, prefix: str) -> Iterator[Store]:
    # MLflow would retry for minutes, and a repeated request can create a run twice. A later call goes on.
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    with FileLock(PROJECT.with_suffix(".lock")):
        if not PROJECT.exists():
            write_json(PROJECT, uuid.uuid4().hex)
        try:
            yield Store(uri, project=read_json(PROJECT), prefix=prefix)
        except (MlflowException, OSError) as error:
            cause = re.search(r"\[Errno -?\d+\] ([\w ]+)|timed out", str(error))
            reason = (cause[1] or cause[0]) if cause else textwrap.shorten(str(error), 400)
            raise Undelivered(f"{uri} did not take the runs: {reason}") from error
