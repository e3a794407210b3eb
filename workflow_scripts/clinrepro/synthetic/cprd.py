"""Writes generated patients as a CPRD delivery with linked HES, in its columns, spellings and quirks."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.reading.inspection import GENERATED_MARK
from clinrepro.synthetic.conditions import ICD_EACH, OTHER_ICD, READ_EACH, make_conditions, write_lists
from clinrepro.synthetic.language import Ints
from clinrepro.synthetic.lifetimes import Lifetimes, make_lifetimes, new_year
from clinrepro.synthetic.options import Extract

_CODED = (
    "patid eventdate sysdate constype consid medcode sctid sctdescid sctexpression sctmaptype sctmapversion "
    "sctisindicative sctisassured staffid"
)
_HES = "patid spno admidate discharged ICD ICDx"
HEADERS = {
    "gold": {
        "patient": "patid vmid gender yob mob marital famnum chsreg chsdate prescr capsup frd crd regstat "
        "reggap internal tod toreason deathdate accept",
        "practice": "pracid region lcd uts",
        "events": f"{_CODED} episode enttype adid",
        "referral": f"{_CODED} source nhsspec fhsaspec inpatient attendance urgency",
        "dictionary": "medcode readcode desc",
        "hes": _HES,
        "eligibility": "patid pracid linkdate hes_e death_e cr_e minap_e lsoa_e mh_e",
    },
    "aurum": {
        "patient": "patid pracid usualgpstaffid gender yob mob emis_ddate regstartdate patienttypeid "
        "regenddate acceptable cprd_ddate",
        "practice": "pracid lcd uts region",
        "events": "patid consid pracid obsid obsdate enterdate staffid parentobsid medcodeid value numunitid "
        "obstypeid numrangelow numrangehigh probobsid",
        "dictionary": "MedCodeId Observations OriginalReadCode CleansedReadCode Term SnomedCTConceptId "
        "SnomedCTDescriptionId Release EmisCodeCategoryId",
        "hes": _HES,
        "eligibility": "patid pracid linkdate hes_apc_e ons_death_e lsoa_e sgss_e chess_e hes_op_e hes_ae_e "
        "hes_did_e cr_e sact_e rtds_e mhds_e icnarc_e",
    },
}
# Rows of no condition for each diagnosis, and the codes that they are drawn from.
VOLUMES = {"short": (0.6, 400), "real": (3.5, 100_000)}
LARGE = 20_000  # patients, from which there are as many conditions and chapters as in CALIBER
PATIENTS_A_PART, PATIENTS_AT_ONCE = 100_000, 5000
IN_HOSPITAL, REFERRED, MISDATED = 0.08, 0.04, 0.002
UNKNOWN_DAY, UNDATED = int(new_year(1860)), int(new_year(2030))

Columns = dict[str, Any]


def _event_files(extract: Extract) -> list[str]:
    table = "Clinical" if extract.layout == "gold" else "Observation"
    parts = max(2, -(-extract.patients // PATIENTS_A_PART)) if extract.volume == "real" else 2
    return [f"generated_Extract_{table}_{n:03}.{'zip' if n == 2 else 'txt'}" for n in range(1, parts + 1)]


def _other_files(extract: Extract) -> dict[str, str]:
    gold = extract.layout == "gold"
    names = {
        "patient": "generated_Extract_Patient_001.txt",
        "practice": "generated_Extract_Practice_001.txt",
        "referral": "generated_Extract_Referral_001.txt",
        "dictionary": f"Lookups/{'medical' if gold else 'CPRDAurumMedical'}.txt",
        "hes": "Linked/hes_diagnosis_hosp_generated.txt",
        "eligibility": f"Linked/{'linkage' if gold else 'Aurum_enhanced'}_eligibility_generated.txt",
    }
    return {table: name for table, name in names.items() if table in HEADERS[extract.layout]}


def file_names(extract: Extract) -> list[str]:
    """What `write_extract` writes, apart from caliber/."""
    return [GENERATED_MARK, *_other_files(extract).values(), *_event_files(extract)]


@contextmanager
def _created(path: Path, header: str) -> Iterator[IO[bytes]]:
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        if path.suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
            file = stack.enter_context(archive.open(f"{path.stem}.txt", "w", force_zip64=True))
        else:
            file = stack.enter_context(path.open("wb"))
        file.write("\t".join(header.split()).encode() + b"\r\n")
        yield file


def _lines(header: str, columns: Columns) -> pa.Buffer:
    """`columns` holds both layouts' names. A string fills its column, and a column not given is empty."""
    pieces: list[Any] = [""]
    for name in header.split():
        values = columns.get(name, "")
        if isinstance(values, str):
            pieces[-1] += f"{values}\t"
        else:
            pieces += [pa.array(values).cast(pa.string()), "\t"]
    lines = pc.binary_join_element_wise(*pieces[:-1], pieces[-1][:-1] + "\r\n", "")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]


class _Tables:
    def __init__(self, extract: Extract) -> None:
        self.gold = extract.layout == "gold"
        self.random = random = np.random.default_rng(extract.seed)
        self.other_rows, self.other_codes = VOLUMES[extract.volume]
        size = (301, 16) if extract.patients >= LARGE else (40, 8)
        self.conditions = make_conditions(*size, self.other_codes, random)
        self.medcodes = random.permutation(len(self.conditions.read_codes)) + 1
        # Neighbours among Aurum's 18-digit ids are one and the same as floats.
        self.code_ids = pa.array(self.medcodes + (0 if self.gold else 900_000_000_000_000_000)).cast("string")
        self.icd_codes = pa.array([*self.conditions.icd_codes, "-."])
        practices = extract.patients // 2500 + 4
        self.pracid = np.arange(practices) + (10_001 if self.gold else 20_001)
        self.collected = new_year(2015) + random.integers(0, 5 * 365, practices)
        days = np.arange(UNKNOWN_DAY, UNDATED).astype("datetime64[D]").astype(str).tolist()
        self.calendar = pa.array([*(f"{day[8:]}/{day[5:7]}/{day[:4]}" for day in days), ""])

    def _dates(self, days: Ints, given: Any = True) -> pa.Array:
        return self.calendar.take(np.where(given, days, UNDATED) - UNKNOWN_DAY)

    def practices(self) -> Columns:
        return {"pracid": self.pracid, "region": self.pracid % 10 + 1, "lcd": self._dates(self.collected)} | (
            {"uts": "01/01/1988"} if self.gold else {}
        )

    def dictionary(self) -> Columns:
        """Many of Aurum's codes have no Read code."""
        codes, terms = self.conditions.read_codes, self.conditions.terms
        first_other = len(codes) - self.other_codes
        cleansed = ["" if n > first_other and n % 3 == 0 else code for n, code in enumerate(codes)]
        return {"medcode": self.code_ids, "readcode": codes, "desc": terms} | {
            "MedCodeId": self.code_ids,
            "OriginalReadCode": [code.removesuffix("00").rstrip(".") for code in codes],
            "CleansedReadCode": cleansed,
            "Term": terms,
        }

    def _patients(self, lives: Lifetimes) -> Columns:
        registered, death = self._dates(lives.registered), self._dates(lives.until, lives.died)
        ended = self._dates(lives.until, lives.died | lives.left)
        acceptable = (self.random.random(len(lives.sex)) > 0.04).astype(np.int8)
        return (
            {"gender": lives.sex, "yob": lives.birth_year - (1800 if self.gold else 0)}
            | dict.fromkeys(("frd", "crd", "regstartdate"), registered)
            | dict.fromkeys(("tod", "regenddate"), ended)
            | dict.fromkeys(("deathdate", "emis_ddate", "cprd_ddate"), death)
            | dict.fromkeys(("accept", "acceptable"), acceptable)
            | dict.fromkeys(("marital", "chsreg", "prescr", "capsup", "regstat", "reggap", "internal"), "0")
            | {"mob": "0" if self.gold else "", "patienttypeid": "3"}
        )

    def _coded(self, ids: Columns, patient: Ints, day: Ints, code: Ints) -> Columns:
        dates, code_ids = self._dates(day), self.code_ids.take(code)
        consultation = pa.array(patient * 1000 + day % 1000 + 1_000_000).cast(pa.string())
        return (
            {name: values.take(patient) for name, values in ids.items()}
            | dict.fromkeys(("eventdate", "sysdate", "obsdate", "enterdate"), dates)
            | {"medcode": code_ids, "medcodeid": code_ids, "consid": consultation, "obsid": consultation}
            | {"constype": "3", "staffid": "4210001", "enttype": "2", "obstypeid": "7"}
            | dict.fromkeys(("episode", "adid", "source", "nhsspec", "fhsaspec", "inpatient", "urgency"), "0")
        )

    def _primary_care(self, ids: Columns, lives: Lifetimes, seen: Any) -> Iterator[tuple[str, Columns]]:
        random = self.random
        diagnosed = lives.condition[seen] * READ_EACH + random.integers(READ_EACH, size=seen.sum())
        others = random.poisson(self.other_rows, len(diagnosed))
        row = np.repeat(np.flatnonzero(seen), 1 + others)
        patient, day = lives.patient[row], lives.day[row]
        # Some of the codes of no condition are very common, and half of them fall between visits.
        rank = (self.other_codes ** random.random(len(row))).astype(np.int64)
        code = len(self.medcodes) - self.other_codes + rank - 1
        shift = random.integers(-365, 365, len(row)).clip(max=0)
        own = np.cumsum(1 + others) - 1 - others
        code[own], shift[own] = diagnosed, 0
        day = np.maximum(day + shift, lives.registered[patient])
        misdated = random.choice(len(row), (3, round(MISDATED * len(row))))
        day[misdated[0]], day[misdated[1]] = UNDATED, UNKNOWN_DAY
        day[misdated[2]] = lives.until[patient[misdated[2]]] + 40
        referred = (random.random(len(row)) < REFERRED) & self.gold
        yield "events", self._coded(ids, patient[~referred], day[~referred], code[~referred])
        if self.gold:
            yield "referral", self._coded(ids, patient[referred], day[referred], code[referred])

    def _hospital(self, patid: pa.Array, lives: Lifetimes, admitted: Ints) -> Columns:
        """Each diagnosis comes with a code of no condition, or with HES's sign for a missing one."""
        code = lives.condition[admitted] * ICD_EACH + self.random.integers(ICD_EACH, size=len(admitted))
        other = len(self.icd_codes) - 1 - self.random.integers(len(OTHER_ICD) + 1, size=len(admitted))
        patient, day = np.repeat(lives.patient[admitted], 2), np.repeat(lives.day[admitted], 2)
        return {
            "patid": patid.take(patient),
            "spno": patient * 100_000 + day,
            "admidate": self._dates(day),
            "discharged": self._dates(day + day % 9),
            "ICD": self.icd_codes.take(np.stack([code, other], axis=1).ravel()),
        }

    def block(self, numbers: Ints) -> Iterator[tuple[str, Columns]]:
        """Every table's rows for those patients."""
        practice = self.random.integers(len(self.pracid), size=len(numbers))
        lives = make_lifetimes(self.collected[practice], self.conditions, self.random)
        pracid = self.pracid[practice]
        ids = {"patid": (numbers + 1) * 100_000 + pracid, "pracid": pracid}
        ids = {name: pa.array(values).cast(pa.string()) for name, values in ids.items()}
        linked = self.random.random(len(numbers)) > 0.06
        admitted = linked[lives.patient] & (self.random.random(len(lives.day)) < IN_HOSPITAL)
        yield "patient", ids | self._patients(lives)
        flags = dict.fromkeys(("hes_e", "hes_apc_e"), linked.astype(np.int8))
        yield "eligibility", ids | flags | {"linkdate": "01/06/2020", "lsoa_e": "1"}
        yield "hes", self._hospital(ids["patid"], lives, np.flatnonzero(admitted))
        yield from self._primary_care(ids, lives, ~admitted)


def write_extract(extract: Extract, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # First, so that no reader can ever take these files for real ones.
    (folder / GENERATED_MARK).write_text(
        f"Generated by clinrepro ({extract}). No real person is in these files.\n"
    )
    tables, headers, parts = _Tables(extract), HEADERS[extract.layout], _event_files(extract)
    write_lists(tables.conditions, tables.medcodes, folder / "caliber")
    with ExitStack() as stack:
        files = {
            table: stack.enter_context(_created(folder / name, headers[table]))
            for table, name in _other_files(extract).items()
        }
        for table, columns in (("practice", tables.practices()), ("dictionary", tables.dictionary())):
            files[table].write(_lines(headers[table], columns).to_pybytes().decode().encode("latin-1"))
        for name, numbers in zip(parts, np.array_split(np.arange(extract.patients), len(parts)), strict=True):
            with _created(folder / name, headers["events"]) as files["events"]:
                for first in range(0, len(numbers), PATIENTS_AT_ONCE):
                    for table, columns in tables.block(numbers[first : first + PATIENTS_AT_ONCE]):
                        files[table].write(_lines(headers[table], columns))
