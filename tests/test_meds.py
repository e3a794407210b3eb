import pytest

from clinrepro.errors import UserError
from clinrepro.reading import contract
from invented import write_meds
from reading_sources import inspect_source, read_source

LONG_ID = 9007199254740993
SHARDS = {
    "held_out/0": [(LONG_ID, "1850-01-01", "MEDS_BIRTH"), (LONG_ID, "2150-01-01", "ICD10CM/I50.9")],
    "train/0": [
        (1, None, "GENDER//F"),
        (1, None, "DIAGNOSIS//ICD//9//311"),
        (1, "1950-03-04", "MEDS_BIRTH"),
        (1, "2001-01-01 10:00:00", "DIAGNOSIS//ICD//9//4280"),
        (1, "2001-01-01 10:00:00", "PROCEDURE//ICD//9//3961"),
        (1, "2002-01-01", "DIAGNOSIS//ICD//10//I509"),
        (1, "2002-01-01", "DIAGNOSIS//ICD//10//NoDx"),
        (1, "2003-01-01", "MEDS_DEATH"),
    ],
    "train/1": [],
    "tuning/0": [
        (2, "1960-01-01", "MEDS_BIRTH"),
        (2, "1960-01-01", "MIMIC_IV_Gender/M"),
        (2, "2005-01-01", "ICD9CM/428.0"),
        (3, "2005-01-01", "LAB//50912//mg/dL"),
    ],
}
SPLITS = [(1, "train"), (1, "a_task"), (2, "tuning"), (LONG_ID, "held_out")]


@pytest.mark.parametrize("piece_bytes", [2**29, 1])
def test_a_dataset_reads_the_same_in_one_job_or_many(here, monkeypatch, piece_bytes):
    monkeypatch.setattr(contract, "PIECE_BYTES", piece_bytes)
    names = {
        "DIAGNOSIS//ICD//9//4280": "Failure",
        "ICD9CM/428.0": "Again",
        "ICD10CM/I50.9": None,
        "LAB": "Test",
    }
    write_meds(here, SHARDS | {".logs/copy": SHARDS["train/0"]}, SPLITS, names)

    found = read_source(format="meds", path=here)

    assert len(found.pieces) == (9 if piece_bytes == 1 else 3)
    assert found.events() == [
        (str(LONG_ID), "2150-01-01", "ICD10CM//I50.9"),
        ("1", "2001-01-01", "ICD9CM//428.0"),
        ("1", "2002-01-01", "ICD10CM//I50.9"),
        ("2", "2005-01-01", "ICD9CM//428.0"),
    ]
    assert found.rows("patients", "subject_id", "sex", "birth_date", "death_date", "split", "excluded") == [
        (str(LONG_ID), None, "1850-01-01", None, "test", None),
        ("1", "F", "1950-03-04", "2003-01-01", "train", None),
        ("2", "M", "1960-01-01", None, "dev", None),
        ("3", None, None, None, None, "in none of the dataset's splits"),
    ]
    assert found.rows("diagnosis_names", "code", "text") == [("ICD9CM//428.0", "Failure")]
    assert (found.counts["diagnosis_rows_without_date"], found.counts["diagnosis_rows_with_odd_code"]) == (
        1,
        1,
    )
    assert (found.inspection.is_split, found.inspection.groups, found.inspection.patients) == (True, "ccs", 1)


def test_other_diagnoses_are_refused_until_their_prefixes_are_given(here):
    write_meds(
        here,
        {
            "0": [
                (1, "1950-01-01", "MEDS_BIRTH"),
                *((1, "2001-01-01", c) for c in ("SNOMED/38341003", "dx:secret")),
            ]
        },
    )

    with pytest.raises(UserError, match=r"is a diagnosis.*`diagnosis_prefixes") as error:
        inspect_source("meds", path=here)
    found = read_source(format="meds", path=here, diagnosis_prefixes={"SNOMED/": "snomed", "dx:": "none"})

    assert "secret" not in str(error.value)
    assert [code for *_, code in found.events()] == ["SNOMED//38341003", "CODE//dx:secret"]
    assert (found.inspection.groups, found.inspection.is_split) == ("none", False)


@pytest.mark.parametrize(
    ("splits", "message"), [([(1, "train")], "no test patient"), ([*SPLITS, (1, "held_out")], "two splits")]
)
def test_an_unusable_split_is_refused_and_can_be_set_aside(here, splits, message):
    write_meds(here, SHARDS, splits)

    with pytest.raises(UserError, match=f"{message}.*own_split"):
        inspect_source("meds", path=here)
    assert set(read_source(format="meds", path=here, own_split=False).rows("patients", "split")) == {(None,)}


def test_a_dataset_without_births_or_with_a_cut_shard_is_refused(here):
    write_meds(here, {"0": [(1, "2001-01-01", "ICD9CM/428.0")]})

    with pytest.raises(UserError, match="no MEDS_BIRTH"):
        inspect_source("meds", path=here)
    (here / "data/0.parquet").write_bytes((here / "data/0.parquet").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"0\.parquet is cut off"):
        inspect_source("meds", path=here)
