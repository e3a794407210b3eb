"""Finds the runs and tables in results/, finished or not, and imports those that have changed."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from clinrepro.jobs import Job
from clinrepro.planning.layout import OUTPUTS
from clinrepro.tracking.entries import Entry, run_entry, table_entry
from clinrepro.tracking.store import Store

Version = list[tuple[str, int]]


def _matching(pattern: str) -> list[Path]:
    return sorted(Path().glob(pattern.format_map(defaultdict(lambda: "*"))))


def _run(record: Path) -> Entry:
    if not record.exists():
        return run_entry(Job.load(record.with_suffix(".progress")), None)
    run = Job.load(record)
    score = Path(OUTPUTS["score"]["record"].format_map(run.names))
    scored = Job.load(score) if score.exists() else None
    # Until it is scored again, a retrained run lies beside its predecessor's scores.
    return run_entry(
        run, scored if scored and scored.results["run_started"] == run.usage["started"] else None
    )


def _table(record: Path) -> Entry:
    return table_entry(Job.load(record))


class Importer:
    def __init__(self) -> None:
        self._imported: dict[Path, Version] = {}

    def _changed(self) -> Iterator[tuple[Path, Version, Callable[[Path], Entry]]]:
        run_folders, _, name = OUTPUTS["train"]["record"].rpartition("/")
        runs = [(folder / name, _run) for folder in _matching(run_folders)]
        for record, read in runs + [(path, _table) for path in _matching(OUTPUTS["tabulate"]["record"])]:
            with suppress(FileNotFoundError):  # a job is replacing its files
                files = (path for path in record.parent.iterdir() if path.suffix != ".partial")
                version = sorted((path.name, path.stat().st_mtime_ns) for path in files)
                if self._imported.get(record) != version:
                    yield record, version, read

    def has_news(self) -> bool:
        return any(self._changed())

    def run(self, store: Store) -> None:
        for record, version, read in self._changed():
            try:
                entry = read(record)
            except FileNotFoundError:  # not begun, or being replaced
                pass
            except (ValueError, KeyError, TypeError):
                print(f"clinrepro: a record in {record.parent} is damaged, and is left out.", file=sys.stderr)
            else:
                store.put(entry)
            self._imported[record] = version
