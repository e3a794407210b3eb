"""What CPRD GOLD and Aurum have in common: all but the names of their tables and columns.

Quirks: identifiers reach 19 digits. Only the year of birth is given. Read codes differ by case alone. An
eligibility file can list every patient in the database, and dates in HES come in two orders.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.errors import UserError
from clinrepro.reading import cprd_delivery, cprd_text, cprd_values
from clinrepro.reading.contract import TEXT, TIME, Counts, Files, scatter, table_of
from clinrepro.reading.cprd_delivery import Entry, texts
from clinrepro.reading.cprd_text import Text
from clinrepro.reading.cprd_values import Calendar, encoded, identifiers
from clinrepro.reading.inspection import GENERATED_MARK, EventOptions, Inspection, UserPath

UNACCEPTABLE, UNLINKED = "not of acceptable quality", "not eligible for HES linkage"
ELIGIBLE = "hes_apc_e|hes_e"
# Table -> its database, and its columns of patient, date and code.
EVENTS = {
    "clinical": ("gold", ("patid", "eventdate", "medcode")),
    "referral": ("gold", ("patid", "eventdate", "medcode")),
    "observation": ("aurum", ("patid", "obsdate", "medcodeid")),
    "hes_hosp": ("hes", ("patid", "admidate", "icd")),
    "hes_epi": ("hes", ("patid", "epistart", "icd")),
}
HES = ("hes_hosp", "hes_epi")
Parts = dict[str, dict[str, Path]]


class DeliveryOptions(EventOptions):
    # For files that do not lie under `path`.
    hes: UserPath | None = None  # a folder of linked data
    dictionary: UserPath | None = None  # the medical dictionary, or a folder that holds it


def _prefixed(system: str, codes: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(system, codes, "//")


def _repeated(places: np.typing.NDArray[np.int32], values: pa.Array) -> pa.DictionaryArray:
    """Two spellings can have become one value, and Parquet wants neither that nor a null among them."""
    distinct = pc.dictionary_encode(values)
    if len(distinct.dictionary) < len(values):
        places = distinct.indices.fill_null(0).to_numpy()[places]
    return pa.DictionaryArray.from_arrays(places, distinct.dictionary, safe=False)


@dataclass(frozen=True)
class Database:
    name: str  # as its format ends
    title: str
    events: tuple[str, ...]  # tables, of which the first is required
    code: str  # the column that the dictionary turns into a Read code
    read_code: str
    term: str
    acceptable: str
    left: str
    died: str
    practice: tuple[str, ...]  # Patient's column for it, if there is one

    @property
    def dictionary(self) -> str:
        return f"{self.name}_dictionary"

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        return {table: columns for table, (_, columns) in EVENTS.items()} | {
            "patient": ("patid", "gender", "yob", self.acceptable, self.left, self.died, *self.practice),
            "practice": ("pracid", "lcd"),
            "eligibility": ("patid", ELIGIBLE),
            self.dictionary: (self.code, self.read_code, self.term),
        }

    def _parts(self, entries: list[Entry], mark: Path | None, deal: Callable[..., Parts]) -> Parts:
        hes = [table for table in HES if any(entry.table == table for entry in entries)][:1]
        patients = cprd_delivery.roles(entries, ["patient", "practice", *(["eligibility"] if hes else [])])
        dictionary = cprd_delivery.roles(entries, [self.dictionary])
        return (
            {"patients": patients | ({"mark": mark} if mark else {})}
            | deal("diagnoses", cprd_delivery.roles(entries, [*self.events, *hes]), dictionary)
            | ({"diagnosis_names": dictionary} if dictionary else {})
        )

    def parts_of(self, paths: list[Path]) -> Parts:
        """The parts of files that need not exist yet."""
        entries = [entry for path in paths for entry in cprd_delivery.named(path.name, Text(path))]
        mark = next((path for path in paths if path.name == GENERATED_MARK), None)
        return self._parts(entries, mark, lambda part, files, shared: {part: shared | files})

    def _elsewhere(self, entries: list[Entry], path: Path, tables: tuple[str, ...], what: str) -> list[Entry]:
        found = cprd_delivery.find(path)
        if not any(entry.table in tables for entry in found):
            raise UserError(f"{path} holds no {what}.")
        return [entry for entry in entries if entry.table not in tables] + [
            entry for entry in found if entry.table in (*tables, "eligibility")
        ]

    def locate(self, options: DeliveryOptions) -> Parts:
        entries = cprd_delivery.find(options.path)
        tables = {entry.table for entry in entries}
        for entry in entries:
            if entry.table in EVENTS and (owner := EVENTS[entry.table][0]) not in (self.name, "hes"):
                advice = "Give each database a folder of its own"
                raise UserError(
                    f"{entry.text} is not a table of {self.title}. "
                    f"{advice if self.events[0] in tables else f'Use `format: cprd_{owner}`'}."
                )
        for table in ("patient", self.events[0]):
            if table not in tables:
                raise UserError(
                    f"{options.path} holds no file such as study_Extract_{table.title()}_001.txt, "
                    f".zip or .txt.gz. Is it a delivery of {self.title}?"
                )
        if options.hes:
            entries = self._elsewhere(entries, options.hes, HES, "hes_diagnosis_hosp or hes_diagnosis_epi")
        if (path := options.dictionary) and path.is_file() and path.suffix.lower() != ".zip":
            entries = [entry for entry in entries if entry.table != self.dictionary]
            entries.append(Entry(self.dictionary, "", Text(path)))
        elif path:
            entries = self._elsewhere(entries, path, (self.dictionary,), f"dictionary of {self.title}")
        entries = cprd_delivery.without_copies(entries)
        cprd_delivery.check_numbers(entries)
        mark = options.path / GENERATED_MARK
        return self._parts(entries, mark if mark.is_file() else None, scatter)

    def describe(self, tables: set[str], patients: int = 0) -> Inspection:
        hes, generated = not tables.isdisjoint(HES), "mark" in tables
        lacking = {
            "No linked HES diagnoses were given, so the visits are those of primary care alone.": not hes,
            "No linkage eligibility file was given, so patients who could not be linked to HES are kept.": (
                hes and "eligibility" not in tables
            ),
            "No Practice file was given, so follow-up does not end at a practice's last collection.": (
                "practice" not in tables
            ),
        }
        name = f"generated records in {self.title}'s layout" if generated else self.title
        system = "READ" if self.dictionary in tables else self.code.upper()
        return Inspection(
            f"{name} with linked HES" if hes else name,
            generated=generated,
            patients=patients,
            code_systems=[system, "ICD10"] if hes else [system],
            groups="caliber",
            remarks=[remark for remark, applies in lacking.items() if applies],
        )

    def inspect(self, options: DeliveryOptions, files: Files) -> Inspection:
        tables = texts(files)
        present = set(tables)
        for table, columns in self.columns.items():
            for text in tables[table]:
                cprd_text.check(text, columns)
        patients = sum(len(rows) for text in tables["patient"] for rows in cprd_text.stream(text, ["patid"]))
        if not patients:
            raise UserError(f"{tables['patient'][0]} is a header alone.")
        return self.describe(present, patients)

    def _patients(self, text: Text, calendar: Calendar) -> pa.Table:
        rows = cprd_text.read(text, self.columns["patient"])
        places, years = encoded(rows["yob"])
        born = cprd_values.converted(text, "yob", years, cprd_values.birth_date, "a year", TIME)
        ids = identifiers(text, "patid", rows["patid"])
        sex = pc.index_in(cprd_text.present(rows["gender"]), pa.array(["1", "2"]))
        return pa.table(
            {
                "id": ids,
                "practice": identifiers(text, "pracid", rows["pracid"]) if self.practice else ids,
                "sex": pa.array(["M", "F"]).take(sex),
                "born": born.take(places),
                "died": _days(text, rows, self.died, calendar),
                "left": _days(text, rows, self.left, calendar),
                "acceptable": _is_set(rows[self.acceptable]),
            }
        )

    def _last_collections(self, practices: list[Text], of: pa.Array, calendar: Calendar) -> pa.Array:
        """A practice that several sets list has the latest of their dates."""
        tables = [pa.schema({"pracid": TEXT, "lcd": TIME}).empty_table()]
        for text in practices:
            rows = cprd_text.read(text, self.columns["practice"])
            ids = pc.ascii_ltrim(identifiers(text, "pracid", rows["pracid"]), "0")
            tables.append(pa.table({"pracid": ids, "lcd": _days(text, rows, "lcd", calendar)}))
        known = pa.concat_tables(tables).drop_null().group_by("pracid").aggregate([("lcd", "max")])
        if not self.practice:  # GOLD's ends its patid: five digits, or three in older releases
            older = pc.all(pc.less_equal(pc.utf8_length(known["pracid"]), 3)).as_py()
            of = pc.utf8_slice_codeunits(of, -3 if older else -5)
        return known["lcd_max"].take(pc.index_in(pc.ascii_ltrim(of, "0"), known["pracid"].combine_chunks()))

    def read_patients(self, options: DeliveryOptions, files: Files, counts: Counts) -> Iterator[pa.Table]:
        tables, calendar = texts(files), Calendar()
        rows = pa.concat_tables([self._patients(text, calendar) for text in tables["patient"]])
        counts["patient_rows_without_id"] = rows["id"].null_count
        rows = rows.filter(rows["id"].is_valid()).combine_chunks()
        collected = self._last_collections(tables["practice"], rows["practice"], calendar)
        linked = _linked(tables["eligibility"], rows["id"]) if tables["eligibility"] else True
        excluded = pc.if_else(
            rows["acceptable"], pc.if_else(linked, pa.scalar(None, TEXT), UNLINKED), UNACCEPTABLE
        )
        counts["patients"] = len(rows)
        counts["patients_with_no_last_collection_date"] = collected.null_count
        yield table_of(
            "patients",
            subject_id=rows["id"],
            sex=rows["sex"],
            birth_date=rows["born"],
            death_date=rows["died"],
            observed_until=pc.min_element_wise(rows["left"], rows["died"], collected),
            excluded=excluded,
        )

    def _entries(self, files: Files) -> pa.Table:
        """The dictionaries' rows: `id`, `read` where there is a Read code, and `text`."""
        tables = [pa.schema({"id": TEXT, "read": TEXT, "text": TEXT}).empty_table()]
        for text in texts(files)[self.dictionary]:
            rows = cprd_text.read(text, self.columns[self.dictionary])
            ids, codes = identifiers(text, self.code, rows[self.code]), rows[self.read_code]
            tables.append(
                pa.table([ids, cprd_values.read_codes(codes), rows[self.term]], tables[0].schema.names)
            )
        rows = pa.concat_tables(tables)
        return rows.filter(rows["id"].is_valid())

    def _codes(self, ids: pa.Array, read: pa.Array) -> pa.Array:
        return pc.coalesce(_prefixed("READ", read), _prefixed(self.code.upper(), ids))

    def read_names(self, options: DeliveryOptions, files: Files, counts: Counts) -> Iterator[pa.Table]:
        rows = self._entries(files)
        names = pa.table({"code": self._codes(rows["id"], rows["read"]), "text": rows["text"]})
        counts["dictionary_rows"] = len(rows)
        counts["dictionary_rows_without_read_code"] = rows["read"].null_count
        yield names.take(pc.index_in(pc.unique(names["code"]), names["code"].combine_chunks()))

    def read_diagnoses(self, options: DeliveryOptions, files: Files, counts: Counts) -> Iterator[pa.Table]:
        tables, calendar = texts(files), Calendar()
        known = self._entries(files).select(["id", "read"]).drop_null()
        known_ids, known_codes = known["id"].combine_chunks(), known["read"].combine_chunks()
        counts.update(diagnosis_events=0, events_without_date_or_code=0)
        for table, text in [(name, one) for name in EVENTS for one in tables[name]]:
            for rows in cprd_text.stream(text, columns := self.columns[table]):
                (patient, ids), (day, dates), (code, written) = (encoded(rows[name]) for name in columns)
                if table in HES:
                    codes = _prefixed("ICD10", cprd_values.icd_codes(written))
                else:
                    written = identifiers(text, self.code, written)
                    read = known_codes.take(pc.index_in(written, known_ids))
                    codes = self._codes(written, read)
                    uses = np.bincount(code, minlength=len(read))
                    counts["primary_care_rows_with_read_code"] += int(uses[_valid(read)].sum())
                ids, days = identifiers(text, "patid", ids), calendar(text, columns[1], dates)
                counts["hes_rows" if table in HES else "primary_care_rows"] += len(rows)
                yield _events((patient, ids), (day, days), (code, codes), counts)


Encoded = tuple[np.typing.NDArray[np.int32], pa.Array]


def _valid(values: pa.Array) -> np.typing.NDArray[np.bool_]:
    return np.asarray(values.is_valid().to_numpy(zero_copy_only=False))


def _events(patients: Encoded, days: Encoded, codes: Encoded, counts: Counts) -> pa.Table:
    whole = np.ones(len(days[0]), bool)
    for places, values in (patients, days, codes):
        if values.null_count:
            whole &= _valid(values).take(places)
    patient, day, code = (places[whole] for places, _ in (patients, days, codes))
    counts["diagnosis_events"] += len(day)
    counts["events_without_date_or_code"] += len(whole) - len(day)
    return table_of(
        "diagnoses",
        subject_id=_repeated(patient, patients[1]),
        time=days[1].fill_null(0).take(day),
        code=_repeated(code, codes[1]),
        kind=_repeated(np.zeros(len(day), np.int32), pa.array(["diagnosis"])),
    )


def _days(text: Text, rows: pa.Table, column: str, calendar: Calendar) -> pa.Array:
    places, dates = encoded(rows[column])
    return calendar(text, column, dates).take(places)


def _is_set(flags: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.ascii_trim_whitespace(flags), "1")


def _linked(lists: list[Text], ids: pa.ChunkedArray) -> pa.Array:
    """Patients whom no file lists belong to practices that take no part in linkage."""
    linked = np.zeros(len(ids), bool)
    for text in lists:
        for rows in cprd_text.stream(text, ("patid", ELIGIBLE)):
            eligible = identifiers(text, "patid", rows["patid"].filter(_is_set(rows[ELIGIBLE])))
            linked |= pc.is_in(ids, eligible.combine_chunks()).to_numpy()
    if not linked.any():
        raise UserError(f"{lists[0]} marks none of the patients as eligible for HES. Is it another study's?")
    return pa.array(linked)
