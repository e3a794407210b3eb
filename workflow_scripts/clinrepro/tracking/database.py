"""Opens the project's own MLflow database, for one writer at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from mlflow.entities import Run

from clinrepro.planning.layout import DATABASE
from clinrepro.tracking.store import Store

# Relative, because a database address would read a '?' or '%' in the folder's name as syntax.
URI = f"sqlite:///{DATABASE}"


def folder_of(run: Run) -> Path:
    """With its artifacts. MLflow's own way to them queries the run twice more."""
    return Path(url2pathname(urlsplit(run.info.artifact_uri).path))


def _follow_move(artifacts: Path) -> None:
    """MLflow stores absolute artifact addresses. Point them here, in case the project was moved or copied."""
    root = artifacts.as_uri() + "/"
    with closing(sqlite3.connect(DATABASE, timeout=60)) as connection, connection:
        for (address,) in connection.execute("SELECT artifact_location FROM experiments").fetchall():
            old = address.rpartition("/")[0] + "/"
            if old != root and old.endswith("/artifacts/"):
                for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                    connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, root))


def _create(database: Path) -> None:
    """Under another name, because MLflow cannot open a database whose creation was killed halfway."""
    partial = database.with_suffix(".partial")
    for path in database.parent.glob(f"{partial.name}*"):
        path.unlink()
    Store(f"sqlite:///{partial}").client.search_experiments()
    partial.replace(database)


@contextmanager
def open_database() -> Iterator[Store]:
    database = Path(DATABASE)
    artifacts = (database.parent / "artifacts").resolve()
    database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(database.with_suffix(".lock")):
        if not database.exists():
            _create(database)
        _follow_move(artifacts)
        yield Store(URI, artifacts=artifacts)
