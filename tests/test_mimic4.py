import pytest

from clinrepro.errors import UserError
from invented import write_tables
from reading_sources import inspect_source, read_source

PATIENTS = ["subject_id,gender,anchor_age,anchor_year,dod", "1,F,52,2180,2181-02-03"]
ADMISSIONS = [
    "subject_id,hadm_id,admittime,dischtime,admission_type",
    "1,10,2180-05-06 22:00:00,2180-05-09 17:00:00,URGENT",
    "1,11,2180-07-01 09:00:00,2180-07-01 00:30:00,URGENT",
]


def write(folder, *diagnoses, **tables):
    rows = ["subject_id,hadm_id,icd_code,icd_version", *diagnoses]
    return write_tables(
        folder, **{"patients": PATIENTS, "admissions": ADMISSIONS, "diagnoses_icd": rows} | tables
    )


def test_the_open_demo_gives_its_known_counts(open_data):
    found = read_source(format="mimic4", path=open_data / "mimic-iv-demo-2.2")

    systems = [code.partition("//")[0] for *_, code in found.events()]
    assert (systems.count("ICD9CM"), systems.count("ICD10CM")) == (2193, 2313)
    assert (found.counts["patients"], found.counts["admissions"], found.inspection.patients) == (100, 275, 48)
    assert {code for *_, code in found.events()} <= {*found.tables["diagnosis_names"]["code"].to_pylist()}


def test_one_string_is_two_codes_and_oddities_are_counted(here):
    rows = [
        "1,10,V700   ,9",
        "1,10,E882,9",
        "1,11,V700,10",
        "1,11,E882,10",
        "1,11,NoDx,10",
        "1,11,,",
        "1,11,I10,",
    ]

    found = read_source(format="mimic4", path=write(here / "hosp", *rows))

    assert found.events() == [
        ("1", "2180-05-09", "ICD9CM//V70.0"),
        ("1", "2180-05-09", "ICD9CM//E882"),
        ("1", "2180-07-01", "ICD10CM//V70.0"),
        ("1", "2180-07-01", "ICD10CM//E88.2"),
    ]
    odd = (
        "diagnosis_rows_with_odd_code",
        "diagnosis_rows_without_code",
        "admissions_that_end_before_they_start",
    )
    assert [found.counts[name] for name in odd] == [2, 1, 1]
    assert found.rows("patients", "sex", "birth_date", "death_date") == [("F", "2128-01-01", "2181-02-03")]
    assert (found.inspection.code_systems, found.inspection.release) == (["ICD9CM", "ICD10CM"], None)
    assert set(found.inspection.lacks) == {"treatments", "diagnosis_names"}


def test_treatments_have_their_own_dates(here):
    procedures = [
        "subject_id,hadm_id,chartdate,icd_code,icd_version",
        "1,10,2180-05-07,0117,9",
        "1,11,,0DTJ4ZZ,10",
    ]
    prescriptions = ["subject_id,hadm_id,starttime,drug", "1,10,2180-05-08 10:00:00,Senna"]
    write(here / "hosp", procedures_icd=procedures, prescriptions=prescriptions)

    assert read_source(format="mimic4", path=here).events("treatments") == [
        ("1", "2180-05-07", "ICD9PROC//01.17"),
        ("1", "2180-07-01", "ICD10PCS//0DTJ4ZZ"),
        ("1", "2180-05-08", "DRUG//senna"),
    ]


@pytest.mark.parametrize("path", [".", "hosp"])
def test_the_first_release_keeps_patients_and_admissions_in_core(here, path):
    write(here / "core")
    (here / "core/diagnoses_icd.csv").unlink()
    write_tables(here / "hosp", diagnoses_icd=["subject_id,hadm_id,icd_code,icd_version", "1,10,4280,9"])

    assert read_source(format="mimic4", path=path).events() == [("1", "2180-05-09", "ICD9CM//428.0")]


@pytest.mark.parametrize(
    ("diagnoses", "tables", "message"),
    [
        (["1,10,secret,10"] * 21, {}, "21 of 21 diagnoses are not icd10cm codes"),
        (["1,10,42,9", "1,10,389,9"], {}, "lost their leading zeros"),
        ([], {"patients": [PATIENTS[0], "1,F,secret,2180,"]}, "ANCHOR_AGE"),
        ([], {"patients": ["subject_id,gender,dob,dod"]}, "no column ANCHOR_AGE. Is it from another release"),
    ],
)
def test_damage_is_refused_before_any_job(here, diagnoses, tables, message):
    with pytest.raises(UserError, match=message) as error:
        inspect_source("mimic4", path=write(here / "hosp", *diagnoses, **tables))
    assert "secret" not in str(error.value)
