"""MIMIC-IV's hospital tables: `hosp/`, and in v1.0 `core/` as well.

Quirks: ICD-9 and ICD-10 share a column, and some strings are a code in both. Codes can be padded, and a few
are none, such as NoDx. There is no date of birth: only an age in a shifted year, which is 91 for all over 89.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.errors import UserError
from clinrepro.reading import mimic, release_csv, release_parts
from clinrepro.reading.contract import TIME, Counts, Files, table_of
from clinrepro.reading.distinct import mapped
from clinrepro.reading.inspection import EventOptions, Inspection

COLUMNS = {
    "patients": ("subject_id", "gender", "anchor_age", "anchor_year", "dod"),
    "admissions": mimic.ADMISSION_COLUMNS,
    "diagnoses_icd": ("subject_id", "hadm_id", "icd_code", "icd_version"),
    "procedures_icd": ("subject_id", "hadm_id", "chartdate", "icd_code", "icd_version"),
    "prescriptions": ("subject_id", "hadm_id", "starttime", "drug"),
    "d_icd_diagnoses": ("icd_code", "icd_version", "long_title"),
}
PART_TABLES = {
    "patients": ("patients",),
    "visits": ("admissions",),
    "diagnoses": ("admissions", "diagnoses_icd"),
    "treatments": ("admissions", "procedures_icd", "prescriptions"),
    "diagnosis_names": ("d_icd_diagnoses",),
}


class Options(EventOptions):
    pass


def read_patients(options: Options, files: Files, counts: Counts) -> Iterator[pa.Table]:
    path = files["patients"]
    table = release_csv.read(path, COLUMNS["patients"])
    try:
        years = pc.subtract(table["anchor_year"].cast(pa.int32()), table["anchor_age"].cast(pa.int32()))
        born = mapped(years, lambda year: datetime(year, 1, 1), TIME)
    except ValueError as error:
        raise UserError(f"{path}: column ANCHOR_YEAR or ANCHOR_AGE is not as released.") from error
    counts["patients"] = len(table)
    died = release_csv.times(table, "dod", path)
    yield table_of(
        "patients", subject_id=table["subject_id"], sex=table["gender"], birth_date=born, death_date=died
    )


READERS = {"patients": read_patients, **mimic.readers(COLUMNS, str.lower)}


def locate(options: Options) -> dict[str, dict[str, Path]]:
    folders = ["../core", "."] if options.path.name == "hosp" else [".", "core", "hosp"]
    tables = release_csv.find_tables(options.path, folders, COLUMNS)
    if "admissions" not in tables:
        raise UserError(f"{options.path} has no hosp/admissions.csv.gz or .csv. Is it MIMIC-IV's folder?")
    return release_parts.present(PART_TABLES, tables)


def inspect(options: Options, files: Files) -> Inspection:
    lacks = release_parts.check(PART_TABLES, COLUMNS, files, options.path)
    if "patients" in files:
        next(read_patients(options, files, Counts()))
    admissions, found = mimic.survey(
        files["admissions"], files.get("diagnoses_icd"), COLUMNS["diagnoses_icd"]
    )
    return replace(found, description=f"{admissions:,} admissions in MIMIC-IV's layout", lacks=lacks)
