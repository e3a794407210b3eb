"""Stream one part of a source into Parquet."""

import importlib
from pathlib import Path
from typing import cast

import pyarrow.parquet as pq

from clinrepro.errors import UserError
from clinrepro.jobs import Job, Json
from clinrepro.reading.contract import REPEATED, SCHEMAS, Counts, Source, part_of

ROW_GROUP_ROWS = 2**22  # above a batch, since each group repeats the distinct values


def read_source(job: Job) -> Json:
    source = cast(Source, importlib.import_module(f"clinrepro.sources.{job.settings['format']}"))
    files = {role: Path(path) for role, path in job.files.items()}
    options = source.Options.model_validate(job.settings["options"] | {"path": "."})
    part, counts = part_of(job.names["part"]), Counts()
    repeated = [field.name for field in SCHEMAS[part] if field.type == REPEATED]
    modified = {path: path.stat().st_mtime_ns for path in files.values()}
    with pq.ParquetWriter(
        job.output("table"),
        SCHEMAS[part],
        compression="none" if repeated else "lz4",  # events are mostly small numbers by now
        use_dictionary=repeated,
        dictionary_pagesize_limit=2**28,  # past it, Parquet spells out every row's text
        write_statistics=False,
    ) as writer:
        for table in source.READERS[part](options, files, counts):
            writer.write_table(table.cast(SCHEMAS[part]), row_group_size=ROW_GROUP_ROWS)
    for path, before in modified.items():
        if path.stat().st_mtime_ns != before:
            raise UserError(f"{path} changed while it was read. Run the workflow again.")
    return dict(counts)
