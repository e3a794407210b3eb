"""Codes reach the right conditions, and groups that cannot serve a source are refused at planning."""

import csv
import gzip
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from clinrepro.config.schema import Config
from clinrepro.errors import UserError
from clinrepro.groups import caliber, ccs, own
from clinrepro.groups.code_map import CodeMap
from clinrepro.planning.graph import Graph
from clinrepro.planning.groups import plan_groups
from clinrepro.planning.layout import create_results_folder
from clinrepro.reading.icd import dotted
from clinrepro.reading.inspection import EventOptions, Inspection
from clinrepro.steps.__main__ import run

GOLD, MIMIC4 = ["READ", "ICD10"], ["ICD9CM", "ICD10CM"]
LISTS = {
    "dictionary.csv": "phenotype,CPRD,ICD,OPCS\nWheeze,w.csv,w.csv,no.csv\nStones,s.csv,s.csv,\nLipids,,,\n",
    "phenotype_categories_mapping.csv": "Phenotype,Category\nWheeze,Lungs\nStones,Kidneys\nLipids,Blood\n",
    "primary_care/w.csv": "Readcode,Medcode\nH33..00,78.0\n2126200.0,11\n",
    "primary_care/s.csv": "Readcode,Medcode\n6624,12\nH33..00,78\n",
    "secondary_care/w.csv": "ICD10code\nJ45\nN200\n",
    "secondary_care/s.csv": "ICD10code\nN20.0\nN23.X\n",
    "secondary_care/unnamed.csv": "another,header\n",
}


@pytest.fixture(autouse=True)
def _results(here):
    create_results_folder()


def write_lists(folder="lists"):
    for name, text in LISTS.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder)


def plan(groups="auto", systems=GOLD, default="caliber", generated=False, maker=None, mirror="absent.zip"):
    source = SimpleNamespace(
        name="clinic",
        options=EventOptions(path="extract", groups=groups),
        inspection=Inspection("", generated=generated, code_systems=systems, groups=default),
        maker=lambda graph: maker,
    )
    config = Config.model_validate({"mirrors": {"caliber": Path(mirror).resolve().as_uri()}})
    return plan_groups(Graph({}, 10), config, source)


def built(*arguments, **named):
    job, _ = plan(*arguments, **named)
    run(job)
    return CodeMap.load(job.output("groups"))


def own_map(text, systems):
    Path("map.csv").write_text(text, "utf-8")
    return built("map.csv", systems)


@pytest.mark.parametrize(
    ("code", "groups"),
    [
        ("READ//H33..00", ("Stones", "Wheeze")),
        ("READ//h33..00", ()),
        ("READ//H33..11", ()),
        ("READ//2126200", ("Wheeze",)),
        ("READ//6624.00", ("Stones",)),
        ("MEDCODE//78", ("Stones", "Wheeze")),
        ("MEDCODE//780", ()),
        ("MEDCODEID//78", ()),
        ("ICD10//J45.9", ("Wheeze",)),
        ("ICD10CM//J45.909", ("Wheeze",)),
        ("ICD10//N20.0", ("Stones", "Wheeze")),
        ("ICD10//N20", ()),
        ("ICD10//N23", ("Stones",)),
        ("ICD10//N23.X", ("Stones",)),
        ("ICD10CM//N23", ("Stones",)),
        ("READ//J45..00", ()),
    ],
)
def test_a_folder_of_lists(code, groups):
    assert caliber.read_lists(write_lists()).groups_of(code) == groups


def test_conditions_without_lists_are_no_groups():
    code_map = built(write_lists("unpacked/lists").parent)

    assert code_map.chapters == {"Stones": "Kidneys", "Wheeze": "Lungs"}
    assert (code_map.chapter_of("Wheeze"), code_map.chapter_of("Lipids")) == ("Lungs", "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dictionary.csv", None, "holds no dictionary.csv"),
        ("primary_care/w.csv", None, r"w\.csv is missing"),
        ("primary_care/w.csv", b"Readcode;Medcode\n", "no column 'Readcode'"),
        ("primary_care/w.csv", b"Readcode,Medcode\n7.74E+06,1\n", r"w\.csv, line 2.*'Readcode'"),
        ("secondary_care/w.csv", b'ICD10code\n"J45\nJ46\n', "quote"),
        ("secondary_care/w.csv", b"ICD10code\n\xe9\n", "not UTF-8"),
    ],
)
def test_damaged_lists_are_refused_even_after_a_good_plan(name, content, message):
    plan(write_lists())
    Path("lists", name).write_bytes(content) if content else Path("lists", name).unlink()

    with pytest.raises(UserError, match=f"sources.clinic.groups: .*{message}.*groups: FOLDER"):
        plan("lists")


def test_the_download_is_the_published_lists_and_a_copy_is_the_same_job(open_data):
    folder = open_data / "caliber-phenotypes"
    shutil.make_archive("mirror", "zip", folder.parent, folder.name)

    code_map = built(mirror="mirror.zip")

    assert len(code_map.chapters) == 301
    assert len(set(code_map.chapters.values()) - {""}) == 16
    assert (
        code_map.groups_of("READ//14AN.00") == code_map.groups_of("ICD10//I48.0") == ("Atrial fibrillation",)
    )
    assert code_map.groups_of("READ//6627.00") == code_map.groups_of("MEDCODE//16565") == ("Hypertension",)
    assert code_map.groups_of("READ//285..11") != code_map.groups_of("READ//285..00")
    (download, kind), (copy, _) = plan(), plan(folder)
    assert (download.fingerprint, download.recipe, kind) == (copy.fingerprint, copy.recipe, "caliber")


@pytest.mark.parametrize(
    ("mirror", "message"),
    [
        ("absent.zip", "could not download"),
        ("page.html", "no whole zip"),
        ("other.zip", "checksum"),
        ("empty.zip", "empty.zip/ holds no dictionary.csv"),
        ("large.html", "holds over"),
        ("swollen.zip", "holds over"),
    ],
)
def test_a_failed_download_says_what_to_do(monkeypatch, mirror, message):
    monkeypatch.setattr(caliber, "MAX_BYTES", 10_000)
    shutil.make_archive("other", "zip", ".", write_lists())
    Path("page.html").write_text("<p>Sign in</p>")
    Path("large.html").write_text("x" * 10_001)
    zipfile.ZipFile("empty.zip", "w").close()
    with zipfile.ZipFile("swollen.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dictionary.csv", "x" * 10_001)

    with pytest.raises(UserError, match=f"{message}.*chronological-map-phenotypes.*groups: FOLDER"):
        built(mirror=mirror)
    assert not list(Path("results/private/visits/clinic").iterdir())


def test_generated_data_brings_its_own_lists():
    maker, _ = plan("none")
    job, kind = plan(generated=True, maker=maker)
    assert (kind, list(job.needs.values())) == ("generated", [maker.outputs["record"]])

    write_lists("extract/caliber")
    assert plan(generated=True)[1] == "generated"
    assert built(generated=True).groups_of("MEDCODE//11") == ("Wheeze",)
    assert plan("caliber", generated=True)[1] == "caliber"
    assert plan(systems=MIMIC4, default="ccs", generated=True)[1] == "ccs"


@pytest.mark.parametrize(
    ("groups", "systems", "message"),
    [
        ("auto", ["MEDCODEID", "ICD10"], "has MEDCODEID codes.*`dictionary"),
        ("ccs", ["SNOMED"], "has SNOMED codes.*groups: FILE.*groups: none"),
        ("ccs", GOLD, "groups: caliber"),
        ("caliber", MIMIC4, "has ICD9CM codes.*groups: ccs"),
        ("calibre", GOLD, "calibre does not exist. Write auto, caliber"),
    ],
)
def test_groups_that_cannot_cover_the_source_are_refused(groups, systems, message):
    with pytest.raises(UserError, match=f"sources.clinic.groups: .*{message}"):
        plan(groups, systems)


@pytest.fixture(scope="module")
def ccs_map():
    return ccs.read_ccs()


@pytest.mark.parametrize(
    ("code", "groups"),
    [
        ("ICD9CM//401.9", ["Essential hypertension"]),
        ("ICD10CM//I10", ["Essential hypertension"]),  # two of its three translations
        ("ICD10CM//I25.10", ["Coronary atherosclerosis and other heart disease"]),  # a tie
        ("ICD10CM//J44.1", ["Chronic obstructive pulmonary disease and bronchiectasis"]),
        ("ICD10CM//R78.81", ["Septicemia (except in labor)"]),
        ("ICD10CM//R18.8", ["Other liver diseases"]),  # the exact one of two
        ("ICD10CM//R65.21", ["Septicemia (except in labor)", "Shock"]),  # a combination
        ("ICD10CM//N18.30", ["Chronic kidney disease"]),  # newer than the mappings
        ("ICD10CM//T81.41XA", ["Complications of surgical procedures or medical care"]),
        ("ICD10CM//T81.41XD", ["Other aftercare"]),
        ("ICD10CM//U07.1", []),
        ("ICD10CM//I48", ["Cardiac dysrhythmias"]),  # headers
        ("ICD10CM//S72.001", ["Fracture of neck of femur (hip)"]),
        ("ICD9CM//250", []),
        ("ICD10CM//E11", []),
        ("ICD9CM//011.7", ["Tuberculosis"]),
        ("ICD9CM//01.17", []),  # a procedure
        ("ICD9CM//332.0", ["Parkinson's disease"]),
        ("ICD9CM//V70.0", ["Medical examination/evaluation"]),
        ("ICD10CM//V70.0XXA", ["E Codes: Transport; not MVT"]),
        ("ICD10//I10", []),
    ],
)
def test_ccs(ccs_map, code, groups):
    assert list(ccs_map.groups_of(code)) == groups


def ahrq_rows(path):
    with path.open(encoding="latin-1") as file:
        rows = [[cell.strip("' ") for cell in row[:3]] for row in csv.reader(file)]
    return [(f"ICD9CM//{code}", *row[1:]) for row in rows if (code := dotted(row[0], "icd9cm"))]


def test_ccs_agrees_with_ahrqs_tables(ccs_map, open_data):
    single = ahrq_rows(open_data / "ahrq-ccs-icd9/$dxref 2015.csv")
    multiple = ahrq_rows(open_data / "ahrq-ccs-icd9/ccs_multi_dx_tool_2015.csv")

    pairs = {(number, *ccs_map.groups_of(code)) for code, number, _ in single}
    assert len(single) == len(multiple) == 15_072
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values())) == len(ccs_map.chapters) == 283
    for code, _, chapter in multiple:
        assert ccs_map.chapter_of(*ccs_map.groups_of(code)).lower() == chapter.partition(" [")[0].lower()


def test_ccs_covers_both_mimic_demos(ccs_map, open_data):
    with (open_data / "mimic-iii-demo-1.4/DIAGNOSES_ICD.csv").open() as file:
        third = [("icd9cm", row["icd9_code"]) for row in csv.DictReader(file)]
    with gzip.open(open_data / "mimic-iv-demo-2.2/hosp/diagnoses_icd.csv.gz", "rt") as file:
        fourth = [(f"icd{row['icd_version']}cm", row["icd_code"]) for row in csv.DictReader(file)]

    codes = [f"{system.upper()}//{dotted(code, system)}" for system, code in third + fourth]
    unmapped = sorted(code for code in codes if not ccs_map.groups_of(code))
    assert unmapped == ["ICD10CM//Y71.3", "ICD10CM//Y82.8", "ICD10CM//Z79.84"]


def test_without_groups_each_code_is_one():
    code_map = built("none", ["SNOMED"])
    chapters = {
        "Circulatory system": ["ICD9CM//390", "ICD9CM//459.9", "ICD10//I48", "READ//G573.00"],
        "Neoplasms": ["ICD10CM//D49.9", "ICD10CM//C7A.00"],
        "Blood and blood-forming organs": ["ICD10//D50.0"],
        "Ear and mastoid process": ["ICD10//H60"],
        "External causes": ["ICD9CM//E882", "ICD10CM//V70.0XXA", "READ//U60..00"],
        "Health status and contact with services": ["ICD9CM//V70.0", "READ//ZV11111"],
        "": ["SNOMED//44054006", "READ//h33..00", "ICD9CM//39.61", "CODE//I48", "anything"],
    }

    assert code_map.is_identity
    assert code_map.groups_of("ICD10//I48.0") == ("ICD10//I48.0",)
    for chapter, codes in chapters.items():
        assert {code_map.chapter_of(code) for code in codes} == {chapter}


def test_own_map_takes_codes_as_people_write_them():
    code_map = own_map(
        "\ufeffMy groups\nCode;Group;Chapter;Code system\n"
        "i48*;Rhythm;Heart;\n42731;Rhythm ;heart;\nI48.0;Ménière;;ICD-10\n2500*;Sugar;;\n"
        "V700;Check;;icd9cm\nICD10//E8*;Salts;;\n;;;\n",
        MIMIC4,
    )
    expected = {
        "ICD10CM//I48.0": ("Ménière", "Rhythm"),
        "ICD10CM//I48.91": ("Rhythm",),
        "ICD9CM//427.31": ("Rhythm",),
        "ICD9CM//427.3": (),
        "ICD9CM//250.02": ("Sugar",),
        "ICD9CM//250.10": (),
        "ICD9CM//V70.0": ("Check",),
        "ICD10CM//V70.0": (),
        "ICD10CM//E87.1": ("Salts",),
        "ICD9CM//E871": (),
    }

    assert {code: code_map.groups_of(code) for code in expected} == expected
    assert (code_map.chapter_of("Rhythm"), code_map.chapter_of("Sugar")) == ("Heart", "")


def test_own_map_of_read_codes_keeps_their_case():
    code_map = own_map("code,group\nH33..00,A\nh33..00,B\nG573.,C\nG20..*,D\nI10,E\nG573000,F\n", GOLD)
    codes = ["H33..00", "h33..00", "H33..11", "G573.11", "G573000", "G201.00", "g201.00"]

    assert ["".join(code_map.groups_of(f"READ//{code}")) for code in codes] == [
        "A",
        "B",
        "",
        "C",
        "F",
        "D",
        "",
    ]
    assert code_map.groups_of("ICD10//I10.X") == code_map.groups_of("ICD10//I10") == ("E",)


@pytest.mark.parametrize(
    ("rows", "systems", "message"),
    [
        ("V700,Secret,,", MIMIC4, "line 2: 'code' could be ICD10CM or ICD9CM.*'code_system'"),
        ("38.9,Secret,,", MIMIC4, "line 2: 'code' is not one code of.*spreadsheet"),
        ("I10-I15,Secret,,", MIMIC4, "line 2: 'code' is not one code of"),
        ("*,Secret,,", ["CODE"], "line 2: 'code' is not one code of"),
        ("4.4054E+07,Secret,,", ["SNOMED"], "line 2: 'code' is not one code of SNOMED"),
        ("I10,,,", MIMIC4, "line 2: 'group' is empty"),
        ("I10,Secret\x1b,,", MIMIC4, "line 2: 'group' holds a control character"),
        (f"I10,{'Secret' * 51},,", MIMIC4, "line 2: 'group' is longer"),
        ("I10,Secret,,icd11", MIMIC4, "line 2: 'code_system' must be one of"),
        ("I10,Secret,A,\nI11,Secret,B,", MIMIC4, "line 3: .*another 'chapter'"),
        ("I10,Secret,,\nI11,secret.,,", MIMIC4, "line 3: .*only by case"),
        ("H33..00,Secret,,read", MIMIC4, "maps READ, but the source's diagnoses are ICD10CM, ICD9CM"),
        ("I10,Secret,,\n" * 4, MIMIC4, "over 3 rows"),
        ("", MIMIC4, "no rows"),
        ("I10,Secreté,,", MIMIC4, "not UTF-8 text. Save it as 'CSV UTF-8'.$"),
    ],
    ids=lambda value: "",
)
def test_a_bad_map_is_refused_at_planning(monkeypatch, rows, systems, message):
    monkeypatch.setattr(own, "MAX_ROWS", 3)
    Path("map.csv").write_text(f"code,group,chapter,code_system\n{rows}\n", "cp1252")

    with pytest.raises(UserError, match=f"sources.clinic.groups: map.csv.*{message}") as raised:
        plan("map.csv", systems)
    assert "Secret" not in str(raised.value)


def test_only_a_change_to_what_a_map_says_reruns_it():
    Path("a.csv").write_text("code,group\nI10,Pressure\nJ45.0,Wheeze\n")
    Path("b.tsv").write_text("group\tcode\nWheeze\tj450\nPressure\tI10\n")
    (first, kind), (moved, _) = plan("a.csv"), plan("b.tsv")
    Path("a.csv").write_text("code,group\nI10,Pressure\n")

    assert kind == "own"
    assert first.fingerprint == moved.fingerprint != plan("a.csv")[0].fingerprint
    with pytest.raises(UserError, match=r"a\.csv changed after this job was planned"):
        run(first)


def test_loading_a_map_needs_only_the_standard_library():
    check = "import sys, clinrepro.groups.code_map; assert not {'pydantic', 'pyarrow'} & set(sys.modules)"

    subprocess.run([sys.executable, "-c", check], check=True)
