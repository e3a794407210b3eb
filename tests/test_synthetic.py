import gzip
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from clinrepro.cli import app
from clinrepro.planning.plan import Plan
from clinrepro.sources import cprd_aurum, cprd_gold
from clinrepro.synthetic import conditions, cprd, lifetimes
from clinrepro.synthetic.options import Extract
from projects import run_steps


def synth(folder, *arguments):
    return CliRunner().invoke(app, ["synth", folder, "--patients", "300", *arguments])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.gz")}


def test_a_seed_decides_every_byte(here):
    for folder, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert synth(folder, "--seed", seed).exit_code == 0

    assert contents(here / "a") == contents(here / "b") != contents(here / "c")


def test_files_have_the_columns_of_the_real_release(here, open_data):
    synth("made")

    assert len(contents(here / "made")) == 8
    for path in (here / "made").glob("*.gz"):
        real = (open_data / "mimic-iii-demo-1.4" / path.stem).read_text().splitlines()[0]
        assert gzip.decompress(path.read_bytes()).decode().splitlines()[0].replace('"', "") == real.upper()


def test_the_real_reader_meets_the_releases_quirks(here):
    synth("made")
    config = {"sources": {"mine": {"format": "mimic3", "path": "made"}}}

    counts = {name: count for job in run_steps(config, "read_source") for name, count in job.results.items()}

    quirks = (
        "notes_in_error",
        "notes_without_admission",
        "diagnosis_rows_without_code",
        "patients_born_before_1900",
    )
    assert all(counts[name] for name in quirks)
    assert counts["diagnosis_codes_in_no_dictionary"] + counts["procedure_codes_in_no_dictionary"]
    assert (counts["patients"], counts["admissions"]) == (300, 380)
    assert pd.read_parquet("results/private/sources/mine/notes.parquet")["id"].duplicated().any()
    datasets = {job.names["dataset"] for job in Plan(config).graph.of("train")}
    assert "mine_top50_generated" in datasets
    assert all(name.endswith("_generated") for name in datasets)


def test_a_folder_with_files_is_never_written_to(here):
    (here / "real").mkdir()
    (here / "real/ADMISSIONS.csv.gz").write_text("precious")

    result = synth("real")

    assert result.exit_code == 1
    assert "not empty" in result.output
    assert contents(here / "real") == {"ADMISSIONS.csv.gz": b"precious"}


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_extract(source, folder, part):
    options, counts = source.Options(path=folder), Counter()
    tables = source.READERS[part](options, source.locate(options)[part], counts)
    return pa.concat_tables(tables).to_pandas(), counts


def test_a_seed_decides_every_byte_of_an_extract(here):
    for folder, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        assert synth(folder, "--format", "cprd_gold", "--seed", seed).exit_code == 0

    assert tree(here / "a") == tree(here / "b") != tree(here / "c")


@pytest.mark.parametrize(("source", "layout"), [(cprd_gold, "gold"), (cprd_aurum, "aurum")])
@pytest.mark.parametrize(("volume", "parts"), [("short", 2), ("real", 3)])
def test_an_extracts_files_and_parts_are_known_in_advance(here, monkeypatch, source, layout, volume, parts):
    monkeypatch.setattr(cprd, "PATIENTS_A_PART", 8)
    monkeypatch.setitem(cprd.VOLUMES, "real", (3.5, 1000))
    extract, options = Extract(patients=20, layout=layout, volume=volume), source.Options(path="made")
    names = cprd.file_names(extract)
    planned = source.parts_of([Path("made", name) for name in names])

    cprd.write_extract(extract, Path("made"))

    assert set(names) == {name for name in tree(here / "made") if not name.startswith("caliber/")}
    assert sum("Clinical" in name or "Observation" in name for name in names) == parts
    assert source.locate(options) == planned
    files = {role: path for part in planned.values() for role, path in part.items()}
    assert source.inspect(options, files) == replace(source.GENERATED, patients=20)
    assert source.GENERATED.generated


def test_an_extract_has_the_columns_of_aurum_and_of_calibers_lists(here, open_data):
    synth("made", "--format", "cprd_aurum")

    def header(folder, pattern):
        return min(folder.glob(pattern)).read_bytes().splitlines()[0]

    for table in ("Patient", "Practice", "Observation"):
        real = header(open_data / "cprd-aurum-simulated", f"*{table.lower()}_001.txt")
        assert header(here / "made", f"*{table}_001.txt") == real
    for pattern in ("dictionary.csv", "phenotype_*.csv", "primary_care/CPRD_*", "secondary_care/ICD_*"):
        assert header(here / "made/caliber", pattern) == header(open_data / "caliber-phenotypes", pattern)


def test_both_layouts_hold_the_same_patients_with_quirks_and_enough_visits(here):
    visits = []
    for source, folder in ((cprd_gold, "cprd_gold"), (cprd_aurum, "cprd_aurum")):
        synth(folder, "--format", folder)
        (patients, _), (events, counts) = (read_extract(source, folder, p) for p in ("patients", "diagnoses"))
        lists = pd.concat(map(pd.read_csv, here.glob(f"{folder}/caliber/primary_care/*")))
        events = events.astype({"subject_id": str, "code": str}).merge(patients)
        mapped = events[events["code"].isin("READ//" + lists["Readcode"])]
        visits.append(set(zip(mapped["subject_id"].str[:-5], mapped["time"], strict=True)))

        assert patients["excluded"].nunique() == 2
        assert counts["events_without_date_or_code"]
        assert counts["hes_rows"]
        assert (events["time"] == "1860-01-01").any()
        assert (events["time"] > events["observed_until"]).any()
        assert 0.4 < len(mapped) / len(events) < 0.7
        assert "Ménière" in "".join(read_extract(source, folder, "diagnosis_names")[0]["text"])

    assert visits[0] == visits[1]
    lengths = pd.Series(Counter(patient for patient, _ in visits[0]))
    assert 9 <= lengths.median() <= 14
    assert 0.1 < (lengths < 5).mean() < 0.3


def test_conditions_follow_sex_and_age_and_chronic_ones_recur():
    random = np.random.default_rng(0)
    made = conditions.make_conditions(301, 16, 10, random)
    lives = lifetimes.make_lifetimes(np.full(3000, lifetimes.new_year(2018)), made, random)
    age = 1970 + lives.day / lifetimes.YEAR - lives.birth_year[lives.patient]
    repeated = pd.DataFrame({"patient": lives.patient, "condition": lives.condition}).duplicated()
    only_sex, ages, is_chronic = (of[lives.condition] for of in (made.only_sex, made.ages, made.is_chronic))

    assert (only_sex == lives.sex[lives.patient])[only_sex > 0].all()
    assert np.median(age[ages == conditions.CHILDHOOD]) < 25 < 55 < np.median(age[ages == conditions.OLD_AGE])
    assert repeated[is_chronic].mean() > 2 * repeated[~is_chronic].mean()
    assert (lives.registered[lives.patient] <= lives.day).all()
    assert (lives.day <= lives.until[lives.patient]).all()


def test_each_format_has_its_own_limit_on_patients(here):
    for format, patients in (("mimic3", "46521"), ("cprd_gold", "2000001")):
        result = synth("made", "--format", format, "--patients", patients)

        assert result.exit_code == 1
        assert "patients: Input should be less than" in result.output
