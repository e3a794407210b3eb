from collections import Counter

import pytest

from clinrepro.errors import UserError
from invented import write_tables
from reading_sources import inspect_source, read_source


def test_the_2017_set_gives_its_known_counts(open_data):
    found = read_source(format="synthea", path=open_data / "synthea-2017-1k")

    visits = Counter(subject for subject, _ in {event[:2] for event in found.events()})
    assert len({code for *_, code in found.events()}) == len(found.tables["diagnosis_names"]) == 118
    assert sum(count >= 5 for count in visits.values()) == 889
    assert found.inspection.description == "1,462 of Synthea's simulated patients"
    assert (found.inspection.generated, found.inspection.groups) == (False, "none")


def test_the_newest_layout(here):
    write_tables(
        here / "csv",
        patients=["Id,BIRTHDATE,DEATHDATE,MIDDLE,GENDER", "a,1960-02-29,,,M"],
        conditions=[
            "START,STOP,PATIENT,ENCOUNTER,SYSTEM,CODE,DESCRIPTION",
            "2020-01-01,,a,e1,http://snomed.info/sct,10509002,Cough",
            "2020-01-01,,a,e1,ICD10,C01,Growth",
        ],
        encounters=[
            "Id,START,STOP,PATIENT,ENCOUNTERCLASS,CODE,REASONCODE,REASONDESCRIPTION",
            "e1,2020-01-01T09:00:00Z,2020-01-01T10:00:00Z,a,wellness,410620009,,",
            "e2,2020-02-01T23:30:00Z,,a,ambulatory,185345009,10509002,Coughing",
        ],
        medications=["START,PATIENT,ENCOUNTER,CODE,REASONCODE", "2020-02-01T23:30:00Z,a,e2,308192,10509002"],
        procedures=[
            "START,STOP,PATIENT,ENCOUNTER,SYSTEM,CODE,REASONCODE",
            "2020-01-01T09:00:00Z,,a,e1,http://www.ada.org/cdt,D1110,",
        ],
    )

    found = read_source(format="synthea", path=here)

    assert found.rows("diagnoses", "time", "code", "visit_id") == [
        ("2020-01-01", "SNOMED//10509002", "e1"),
        ("2020-01-01", "ICD10CM//C01", "e1"),
        ("2020-02-01", "SNOMED//10509002", "e2"),
    ]
    assert found.rows("treatments", "kind", "code", "for_diagnosis") == [
        ("medication", "RXNORM//308192", "SNOMED//10509002"),
        ("procedure", "CODE//D1110", None),
    ]
    assert found.rows("diagnosis_names", "code", "text") == [
        ("SNOMED//10509002", "Cough"),
        ("ICD10CM//C01", "Growth"),
    ]
    assert found.rows("visits", "end", "kind") == [("2020-01-01", "wellness"), (None, "ambulatory")]
    assert found.inspection.code_systems == ["ICD10CM", "SNOMED"]


def test_an_export_without_csv_says_how_to_get_it(here):
    with pytest.raises(UserError, match=r"exporter\.csv\.export"):
        inspect_source("synthea", path=here)
