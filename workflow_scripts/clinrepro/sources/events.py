"""A user's own tables: events (`subject_id`, `date`, `code`) and patients (`subject_id`, `birth_date`)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.errors import UserError
from clinrepro.reading import given_split, plain_ids
from clinrepro.reading.contract import SCHEMAS, TEXT, Counts, Files, table_of, unpacked_bytes
from clinrepro.reading.distinct import Tally, mapped
from clinrepro.reading.event_codes import (
    DiagnosisSystem,
    check_icd9_zeros,
    check_shapes,
    prefix_of,
    spelled,
)
from clinrepro.reading.event_rows import events_of
from clinrepro.reading.inspection import EventOptions, Inspection, UserPath
from clinrepro.reading.plain_columns import BadValue, Cells, read_cells
from clinrepro.reading.plain_dates import DateOrder, Dates
from clinrepro.reading.plain_table import Encoding
from clinrepro.reading.spellings import SEXES, SPLIT_NAMES
from clinrepro.reading.visit_ends import at_visit_ends

# File -> its required columns, and its optional ones.
COLUMNS = {
    "events": (("subject_id", "date", "code"), ("kind", "visit_id", "for_diagnosis")),
    "patients": (("subject_id", "birth_date"), ("sex", "gender", "death_date", "observed_until", "split")),
}
DATE_COLUMNS = {"events": ("date",), "patients": ("birth_date", "death_date", "observed_until")}
KINDS = (
    dict.fromkeys(("diagnosis", "diagnoses", "condition", "dx"), "diagnosis")
    | dict.fromkeys(("medication", "medications", "drug", "prescription", "rx"), "medication")
    | dict.fromkeys(("procedure", "procedures", "px"), "procedure")
)
TREATMENT_PREFIXES = {"medication": "DRUG//", "procedure": "CODE//"}
GROUPS = {"icd9cm": "ccs", "icd10cm": "ccs", "icd10": "caliber", "read": "caliber"}
MIN_LISTED_SHARE = 0.01  # of the patients of the smaller table


class Options(EventOptions):
    patients: UserPath
    code_system: DiagnosisSystem | None = None  # without one, codes are free strings
    encoding: Encoding = "utf-8-sig"
    date_order: DateOrder | None = None


def _batches(options: Options, files: Files, role: str) -> Iterator[tuple[Cells, Dates]]:
    read = partial(read_cells, files[role], *COLUMNS[role], options.encoding)
    dates = Dates(
        options.date_order,
        lambda: (cells.columns[name].dictionary for cells in read() for name in DATE_COLUMNS[role]),
    )
    return ((cells, dates) for cells in read())


def _one_of(names: Mapping[str, str], choices: str) -> Callable[[pa.Array], pa.Array]:
    def name_of(value: str) -> str:
        if value.lower() not in names:
            raise BadValue(value, f"must be {choices}.")
        return names[value.lower()]

    return lambda values: mapped(values, name_of)


def _of_kinds(cells: Cells, kinds: Sequence[str]) -> Iterator[tuple[str, Cells]]:
    named = cells.convert("kind", _one_of(KINDS, "diagnosis, medication or procedure")).fill_null("diagnosis")
    for kind in kinds:
        if len(rows := cells.where(pc.equal(named, kind))):
            yield kind, rows


def _events(options: Options, kind: str, cells: Cells, dates: Dates, counts: Counts) -> pa.Table:
    def diagnoses(values: pa.Array) -> pa.Array:
        return mapped(values, lambda code: spelled(code, options.code_system))

    def treatments(values: pa.Array) -> pa.Array:
        return pc.binary_join_element_wise(TREATMENT_PREFIXES[kind], values, "")

    reason = cells.convert("for_diagnosis", diagnoses)
    counts["odd_codes_in_for_diagnosis"] += reason.null_count - cells.columns["for_diagnosis"].null_count
    return events_of(
        kind,
        counts,
        cells.columns["code"],
        subject_id=cells.convert("subject_id", plain_ids.ids),
        time=cells.convert("date", dates),
        code=cells.convert("code", diagnoses if kind == "diagnosis" else treatments),
        visit_id=cells.convert("visit_id", plain_ids.ids),
        for_diagnosis=reason,
    )


def _read_events(options: Options, files: Files, kinds: Sequence[str], counts: Counts) -> Iterator[pa.Table]:
    for cells, dates in _batches(options, files, "events"):
        for kind, rows in _of_kinds(cells, kinds):
            yield _events(options, kind, rows, dates, counts)


def read_diagnoses(options: Options, files: Files, counts: Counts) -> Iterator[pa.Table]:
    events = _read_events(options, files, ["diagnosis"], counts)
    return at_visit_ends(events, unpacked_bytes(files["events"]), counts)


def read_treatments(options: Options, files: Files, counts: Counts) -> Iterator[pa.Table]:
    return _read_events(options, files, list(TREATMENT_PREFIXES), counts)


def _sexes(written: pa.Array) -> pa.Array:
    """With 0 and 1 but no 2, nothing says which is which. Any other value is unknown."""
    values = pc.unique(written).to_pylist()
    if "0" in values and "2" not in values:
        written = pc.if_else(pc.is_in(written, pa.array(["1"])), pa.scalar(None, TEXT), written)
    return mapped(written, lambda value: SEXES.get(value.lower()))


def _patients(options: Options, files: Files, counts: Counts) -> pa.Table:
    tables = [SCHEMAS["patients"].empty_table()]
    for cells, dates in _batches(options, files, "patients"):
        rows = cells.where(cells.columns["subject_id"].is_valid())
        counts["patients"] += len(rows)
        counts["patient_rows_without_id"] += len(cells) - len(rows)
        table = table_of(
            "patients",
            subject_id=rows.convert("subject_id", plain_ids.ids),
            sex=pc.coalesce(*(rows.convert(name, plain_ids.ids) for name in ("sex", "gender"))),
            birth_date=rows.convert("birth_date", partial(dates, may_be_partial=True)),
            death_date=rows.convert("death_date", dates),
            observed_until=rows.convert("observed_until", dates),
            split=rows.convert("split", _one_of(SPLIT_NAMES, "train, dev or test")),
        )
        tables.append(table)
    table = pa.concat_tables(tables)
    table = table.set_column(table.column_names.index("sex"), "sex", _sexes(table["sex"]))
    counts["patients_of_unknown_sex"] = table["sex"].null_count
    return table


def read_patients(options: Options, files: Files, counts: Counts) -> Iterator[pa.Table]:
    yield _patients(options, files, counts)


READERS = {"patients": read_patients, "diagnoses": read_diagnoses, "treatments": read_treatments}


def locate(options: Options) -> dict[str, dict[str, Path]]:
    for path in (options.path, options.patients):
        if not path.is_file():
            raise UserError(f"{path} is not a file. Relative paths start at {Path.cwd()}.")
    events = {"events": options.path}
    return {"patients": {"patients": options.patients}, "diagnoses": events, "treatments": events}


def _place(options: Options, files: Files, role: str, subject: pa.Scalar) -> str:
    """Of that patient's first row."""
    for cells, _ in _batches(options, files, role):
        if (is_theirs := pc.equal(cells.convert("subject_id", plain_ids.ids), subject)).true_count:
            return cells.place(is_theirs)
    return str(files[role])


def _checked_patients(options: Options, files: Files) -> pa.Table:
    path, table = files["patients"], _patients(options, files, Counts())
    if table["birth_date"].null_count == len(table):
        raise UserError(f"{path} has no patient with a birth date.")
    versions = table.group_by(["subject_id", "birth_date", "observed_until", "split"], use_threads=False)
    listed = Tally()
    listed.add(versions.aggregate([])["subject_id"])
    if listed.repeated():
        place = _place(options, files, "patients", listed.table().filter(pc.field("rows") > 1)["value"][0])
        raise UserError(
            f"{place}: this patient is listed again further down, with other dates or another split."
        )
    if 0 < table["split"].null_count < len(table):
        place = _place(options, files, "patients", table.filter(table["split"].is_null())["subject_id"][0])
        raise UserError(f"{place}: column 'split' is empty. It must be on every row or on none.")
    return table


def _check_subjects(options: Options, files: Files, subjects: pa.Array, listed: pa.Array) -> None:
    unlisted = subjects.filter(pc.invert(pc.is_in(subjects, listed)))
    without_events = listed.filter(pc.invert(pc.is_in(listed, subjects)))
    respelled = unlisted.filter(pc.is_in(plain_ids.loosely(unlisted), plain_ids.loosely(without_events)))
    if len(respelled):
        raise UserError(
            f"{_place(options, files, 'events', respelled[0])}: column 'subject_id' differs from an id in "
            f"{files['patients']} only by leading zeros, case or punctuation, as for {len(respelled):,} "
            "patient(s) in all. Export ids as text, spelled alike in both."
        )
    if (matched := len(subjects) - len(unlisted)) <= MIN_LISTED_SHARE * min(len(subjects), len(listed)):
        raise UserError(
            f"{matched:,} of the {len(subjects):,} patients with diagnoses in {files['events']} are in "
            f"{files['patients']}. Does column 'subject_id' hold the same ids in both?"
        )


def inspect(options: Options, files: Files) -> Inspection:
    path, system = files["events"], options.code_system
    patients = _checked_patients(options, files)
    counts, subjects, codes, reasons = Counts(), Tally(), Tally(), Tally()
    place = first_odd = f"{path}: column 'code'"
    for cells, dates in _batches(options, files, "events"):
        if system in ("icd9cm", "read") and "code" in cells.numeric:
            raise UserError(f"{place} holds numbers, which have lost their zeros. Store codes as text.")
        for kind, rows in _of_kinds(cells, ["diagnosis", *TREATMENT_PREFIXES]):
            events = _events(options, kind, rows, dates, counts)
            reasons.add(rows.convert("for_diagnosis"))
            if kind == "diagnosis":
                subjects.add(events["subject_id"])
                codes.add(written := rows.convert("code"))
                if first_odd == place and counts["diagnosis_rows_with_odd_code"]:
                    is_odd = mapped(written, lambda code: spelled(code, system) is None, pa.bool_())
                    first_odd = f"{rows.place(is_odd)}: column 'code'"
    advice = "Check `code_system`, give each code a row, and mark treatments in a column 'kind'."
    odd = check_shapes(codes.counts(), system, first_odd, advice)
    check_shapes(reasons.counts(), system, f"{path}: column 'for_diagnosis'", "Give one code, or none.")
    if system == "icd9cm":
        check_icd9_zeros(codes.counts(), place)
    if not counts["diagnosis_events"]:
        raise UserError(f"{path} has no diagnosis with a patient, a date and a code.")
    _check_subjects(options, files, subjects.table()["value"], pc.unique(patients["subject_id"]))
    has_treatments = any(counts[f"{kind}_events"] for kind in TREATMENT_PREFIXES)
    return Inspection(
        "a table of events",
        lacks={} if has_treatments else {"treatments": f"no row of {path} is a medication or a procedure"},
        is_split=given_split.is_whole(patients["split"], files["patients"], "Remove column 'split'"),
        patients=min(subjects.repeated(), len(patients)),
        code_systems=[prefix_of(system)],
        groups=GROUPS.get(system or "", "none"),
        remarks=[f"{odd:,} diagnoses that are not {system} codes are left out."] if odd else [],
    )
