"""Finds and reads a source as planning and its jobs do, in this process."""

import importlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from clinrepro.reading.contract import SCHEMAS, part_of
from clinrepro.reading.inspection import Inspection
from clinrepro.settings import parse


@dataclass
class Found:
    inspection: Inspection
    pieces: dict
    tables: dict
    counts: Counter

    def rows(self, part, *columns):
        """As tuples, with each time as its day."""
        table = self.tables[part].select(columns)
        values = [
            (c.cast(pa.date32()) if c.type == pa.timestamp("us") else c).cast(pa.string()) for c in table
        ]
        return list(zip(*(column.to_pylist() for column in values), strict=True))

    def events(self, part="diagnoses"):
        return self.rows(part, "subject_id", "time", "code")


def inspect_source(format, **entry):
    source = importlib.import_module(f"clinrepro.sources.{format}")
    options = parse(source.Options, entry, "source")
    pieces = source.locate(options)
    files = {role: path for piece in pieces.values() for role, path in piece.items()}
    return source, options, pieces, source.inspect(options, files)


def read_source(**entry):
    source, options, pieces, inspection = inspect_source(**entry)
    in_job = options.model_copy(update={name: Path() for name, value in options if isinstance(value, Path)})
    batches, counts = defaultdict(list), Counter()
    for piece, files in pieces.items():
        part, own = part_of(piece), Counter()
        batches[part] += [SCHEMAS[part].empty_table()]
        batches[part] += [table.cast(SCHEMAS[part]) for table in source.READERS[part](in_job, files, own)]
        if part not in ("notes", "labels", "descriptions"):
            counts.update(own)
    return Found(
        inspection, pieces, {part: pa.concat_tables(tables) for part, tables in batches.items()}, counts
    )
