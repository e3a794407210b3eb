"""Writes a generated hospital as MIMIC-III's files, with the release's columns, quoting and quirks."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip

from clinrepro.reading.inspection import GENERATED_MARK
from clinrepro.synthetic.language import Codes, Floats, Ints, made_up_word, make_codes
from clinrepro.synthetic.options import Hospital
from clinrepro.synthetic.population import DAY, Population, make_population, minutes
from clinrepro.synthetic.term_pairs import write_term_pairs
from clinrepro.synthetic.umls import write_mrconso
from clinrepro.synthetic.writer import SERVICES, Remarks, Writer

HEADERS = {
    "PATIENTS": "SUBJECT_ID GENDER DOB DOD DOD_HOSP DOD_SSN EXPIRE_FLAG",
    "ADMISSIONS": "SUBJECT_ID HADM_ID ADMITTIME DISCHTIME DEATHTIME ADMISSION_TYPE ADMISSION_LOCATION "
    "DISCHARGE_LOCATION INSURANCE LANGUAGE RELIGION MARITAL_STATUS ETHNICITY EDREGTIME EDOUTTIME DIAGNOSIS "
    "HOSPITAL_EXPIRE_FLAG HAS_CHARTEVENTS_DATA",
    "DIAGNOSES_ICD": "SUBJECT_ID HADM_ID SEQ_NUM ICD9_CODE",
    "PROCEDURES_ICD": "SUBJECT_ID HADM_ID SEQ_NUM ICD9_CODE",
    "D_ICD_DIAGNOSES": "ICD9_CODE SHORT_TITLE LONG_TITLE",
    "D_ICD_PROCEDURES": "ICD9_CODE SHORT_TITLE LONG_TITLE",
    "PRESCRIPTIONS": "SUBJECT_ID HADM_ID ICUSTAY_ID STARTDATE ENDDATE DRUG_TYPE DRUG DRUG_NAME_POE "
    "DRUG_NAME_GENERIC FORMULARY_DRUG_CD GSN NDC PROD_STRENGTH DOSE_VAL_RX DOSE_UNIT_RX FORM_VAL_DISP "
    "FORM_UNIT_DISP ROUTE",
    "NOTEEVENTS": "SUBJECT_ID HADM_ID CHARTDATE CHARTTIME STORETIME CATEGORY DESCRIPTION CGID ISERROR TEXT",
}
# In thousands of the release's notes. Some names end in a space there too.
OTHER_CATEGORIES = {
    "Nursing/other": 822,
    "Radiology": 522,
    "Nursing": 224,
    "ECG": 209,
    "Physician ": 142,
    "Echo": 46,
    "Respiratory ": 32,
    "Nutrition": 9,
    "General": 8,
    "Rehab Services": 5,
    "Social Work": 3,
    "Case Management ": 1,
}
DATE_ONLY, NEVER_STORED = ("ECG", "Echo"), ("ECG", "Echo", "Radiology")
OPENING = "Admission Date:  [**2141-3-9**]       Discharge Date:  [**2141-3-17**]\n\nService: "
MEAN_NOTE_DAY = 5  # of a stay that never ends: notes thin out as the days pass
NOTES_AT_ONCE = 4000

Columns = dict[str, Any]


class Volume(NamedTuple):
    summary_words: int  # the median of its filler
    other_words: int
    other_notes: int  # in a stay that never ends
    drugs: int
    codes: int
    gap_days: int  # the median from discharge to a return
    common_words: int  # at most
    rare_words: int  # for each patient


# A small hospital's patients return sooner, so that a tenth of them hold enough readmissions to test on.
VOLUMES = {
    "short": Volume(55, 22, 11, 3, 5, 12, 130_000, 0),
    "real": Volume(1340, 230, 49, 70, 13, 90, 8000, 8),
}


def _write(folder: Path, name: str, batches: Iterable[Columns]) -> None:
    """Columns that no reader uses are left empty."""
    rows = 0
    with igzip.IGzipFile(folder / f"{name}.csv.gz", "wb", compresslevel=1, mtime=0) as file:
        for columns in batches:
            count = len(next(iter(columns.values())))
            filled = {
                header: columns.get(header, pa.nulls(count, pa.int8())) for header in HEADERS[name].split()
            }
            table = pa.table({"ROW_ID": np.arange(rows, rows + count) + 1} | filled)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not rows))
            rows += count


class _Tables:
    def __init__(self, hospital: Hospital) -> None:
        self.random = random = np.random.default_rng(hospital.seed)
        self.volume = volume = VOLUMES[hospital.notes]
        self.codes: Codes = make_codes(min(max(hospital.patients // 5, 60), 8_950), random)
        self.people: Population = make_population(
            hospital.patients, self.codes, volume.codes, volume.gap_days, random
        )
        common = min(3 * hospital.patients + 200, volume.common_words)
        self.writer = Writer(common, volume.rare_words * hospital.patients, self.codes, random)
        self.stays = len(self.people.patient)
        self.hadm_id = 100_000 + random.permutation(100_000)[: self.stays]
        self.subject_id = self.people.patient + 1
        self.last_stay = np.flatnonzero(np.append(np.diff(self.subject_id) > 0, True))
        self.service = random.integers(len(SERVICES), size=self.stays)

    def _keys(self, stay: Any) -> Columns:
        return {"SUBJECT_ID": self.subject_id[stay], "HADM_ID": self.hadm_id[stay]}

    def patients(self) -> Iterator[Columns]:
        died = self.people.died[self.last_stay]
        day = self.people.discharged[self.last_stay].astype("datetime64[D]").astype("datetime64[s]")
        yield {
            "SUBJECT_ID": self.subject_id[self.last_stay],
            "GENDER": self.random.choice(["F", "M"], len(died)),
            "DOB": self.people.born,
            "DOD": pa.array(day, mask=~died),
            "DOD_HOSP": pa.array(day, mask=~died),
            "EXPIRE_FLAG": died.astype(np.int8),
        }

    def admissions(self) -> Iterator[Columns]:
        unplanned = self.random.choice(["EMERGENCY", "URGENT"], self.stays, p=[0.97, 0.03])
        yield self._keys(slice(None)) | {
            "ADMITTIME": self.people.admitted,
            "DISCHTIME": self.people.discharged,
            "DEATHTIME": pa.array(self.people.discharged, mask=~self.people.died),
            "ADMISSION_TYPE": np.select(
                [self.people.is_birth, self.people.is_planned], ["NEWBORN", "ELECTIVE"], unplanned
            ),
            "HOSPITAL_EXPIRE_FLAG": self.people.died.astype(np.int8),
        }

    def coded(self, procedures: bool) -> Iterator[Columns]:
        rows = self.codes.is_procedure[self.people.code] == procedures
        stay = self.people.coded_stay[rows]
        yield self._keys(stay) | {
            "SEQ_NUM": np.arange(len(stay)) - np.searchsorted(stay, stay) + 1,
            "ICD9_CODE": pa.array(self.codes.written).take(self.people.code[rows]),
        }
        if not procedures:
            yield self._keys(np.arange(0, self.stays, 1250))  # rows with no code

    def dictionary(self, procedures: bool) -> Iterator[Columns]:
        listed = (self.codes.is_procedure == procedures) & (np.arange(len(self.codes.written)) % 45 != 44)
        titles = pa.array(self.codes.titles).filter(listed)
        yield {
            "ICD9_CODE": pa.array(self.codes.written).filter(listed),
            "SHORT_TITLE": pc.utf8_slice_codeunits(titles, 0, 24),
            "LONG_TITLE": titles,
        }

    def prescriptions(self) -> Iterator[Columns]:
        names = pa.array([made_up_word(800_000 + number).title() for number in range(300)])
        for first in range(0, self.stays, 2000):
            stay = np.repeat(np.arange(first, min(first + 2000, self.stays)), self.volume.drugs)
            day = self.people.admitted[stay].astype("datetime64[D]").astype("datetime64[s]")
            yield self._keys(stay) | {
                "STARTDATE": pa.array(day, mask=self.random.random(len(stay)) < 0.001),
                "ENDDATE": day + DAY,
                "DRUG": names.take(self.random.integers(len(names), size=len(stay))),
            }

    def _write_notes(self, stay: Ints, median_words: int, *remarks: Remarks) -> pa.Array:
        """More is written about the ill."""
        words = median_words * self.random.lognormal(0.15 * self.people.illness[stay], 0.5)
        return self.writer.write(words, self.service[stay], *remarks)

    def _summaries(self, stay: Ints) -> Iterator[Columns]:
        people, writer = self.people, self.writer
        coded, impression = np.isin(people.coded_stay, stay), self.random.normal(people.illness[stay], 0.3)
        reports = self._write_notes(
            stay,
            self.volume.summary_words,
            writer.mentions(np.searchsorted(stay, people.coded_stay[coded]), people.code[coded]),
            writer.denials(len(stay)),
            writer.signs(impression, 6),
            writer.deaths(np.flatnonzero(people.died[stay])),
        )
        opening = pa.array([f"{OPENING}{service}" for service in SERVICES]).take(self.service[stay])
        added = self.random.random(len(stay)) < 0.13
        addenda = self._write_notes(stay[added], self.volume.other_words, writer.signs(impression[added], 4))
        for rows, description, text in (
            (stay, "Report", pc.binary_join_element_wise(opening, reports, "\n\n")),
            (stay[added], "Addendum", addenda),
        ):
            yield self._keys(rows) | {
                "CHARTDATE": people.discharged[rows].astype("datetime64[D]"),
                "CATEGORY": pa.repeat("Discharge summary", len(rows)),
                "DESCRIPTION": pa.repeat(description, len(rows)),
                "TEXT": text,
            }

    def _other_notes(self, stay: Ints, impression: Floats) -> Columns:
        random, people = self.random, self.people
        is_before_admission = random.random(len(stay)) < 0.03
        days = np.where(
            is_before_admission, -random.random(len(stay)), random.exponential(MEAN_NOTE_DAY, len(stay))
        )
        charted = people.admitted[stay] + minutes(days)
        in_time = charted < people.discharged[stay]
        stay, charted = stay[in_time], charted[in_time]
        count, names, shares = len(stay), list(OTHER_CATEGORIES), np.array(list(OTHER_CATEGORIES.values()))
        category = random.choice(len(names), count, p=shares / shares.sum())
        stored = charted + minutes(random.exponential(np.where(random.random(count) < 0.06, 3, 0.05)))
        dying = np.flatnonzero(people.died[stay] & (people.discharged[stay] - charted < DAY))
        remarks = self.writer.signs(impression[stay], 2), self.writer.deaths(dying)
        return {
            "SUBJECT_ID": self.subject_id[stay],
            "HADM_ID": pa.array(self.hadm_id[stay], mask=random.random(count) < 0.11),
            "CHARTDATE": charted.astype("datetime64[D]"),
            "CHARTTIME": pa.array(charted, mask=np.isin(names, DATE_ONLY)[category]),
            "STORETIME": pa.array(stored, mask=np.isin(names, NEVER_STORED)[category]),
            "CATEGORY": pa.array(names).take(category),
            "DESCRIPTION": pa.repeat("Report", count),
            "ISERROR": pa.array(np.ones(count, np.int8), mask=random.random(count) > 0.001),
            "TEXT": self._write_notes(stay, self.volume.other_words, *remarks),
        }

    def notes(self) -> Iterator[Columns]:
        random = self.random
        summarised = np.flatnonzero(random.random(self.stays) < 52_726 / 58_976)
        for first in range(0, len(summarised), NOTES_AT_ONCE // 4):
            yield from self._summaries(summarised[first : first + NOTES_AT_ONCE // 4])
        # Those who write during a stay know less than whoever sums it up.
        impression, total = random.normal(self.people.illness, 0.7), self.stays * self.volume.other_notes
        for first in range(0, total, NOTES_AT_ONCE):
            stay = random.integers(self.stays, size=min(NOTES_AT_ONCE, total - first))
            yield self._other_notes(stay, impression)
        # One summary flagged as an error, and one with no admission: both must be left out.
        yield {
            "SUBJECT_ID": self.subject_id[[0, 0]],
            "HADM_ID": pa.array([self.hadm_id[0], None]),
            "CATEGORY": pa.repeat("Discharge summary", 2),
            "ISERROR": pa.array([1, None]),
            "TEXT": self._write_notes(np.array([0, 0]), self.volume.other_words),
        }


def write_hospital(hospital: Hospital, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # First, so that no reader can ever take these files for real ones.
    (folder / GENERATED_MARK).write_text(
        f"Generated by clinrepro ({hospital}). No real person is in these files.\n"
    )
    tables = _Tables(hospital)
    write_mrconso(tables.codes, folder / "MRCONSO.RRF")
    write_term_pairs(tables.codes, folder / "term_pairs.csv")
    for name, batches in {
        "PATIENTS": tables.patients(),
        "DIAGNOSES_ICD": tables.coded(procedures=False),
        "PROCEDURES_ICD": tables.coded(procedures=True),
        "D_ICD_DIAGNOSES": tables.dictionary(procedures=False),
        "D_ICD_PROCEDURES": tables.dictionary(procedures=True),
        "PRESCRIPTIONS": tables.prescriptions(),
        "NOTEEVENTS": tables.notes(),
        "ADMISSIONS": tables.admissions(),
    }.items():
        _write(folder, name, batches)
