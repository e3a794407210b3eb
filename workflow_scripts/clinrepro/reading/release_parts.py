"""Which parts a release can supply, from the tables that each part needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clinrepro.reading import release_csv
from clinrepro.reading.contract import Files

Names = Mapping[str, Sequence[str]]


def present(part_tables: Names, tables: Files) -> dict[str, dict[str, Path]]:
    return {
        part: {name: tables[name] for name in names}
        for part, names in part_tables.items()
        if all(name in tables for name in names)
    }


def check(part_tables: Names, columns: Names, files: Files, folder: Path) -> dict[str, str]:
    """Refuse a table that lacks a column, and say what each absent part needs."""
    for name in filter(files.__contains__, columns):
        release_csv.check_columns(files[name], columns[name])
    return {
        part: f"needs all of {', '.join(names)} in {folder}"
        for part, names in part_tables.items()
        if part not in present(part_tables, files)
    }
