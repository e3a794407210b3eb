"""From generated CPRD GOLD files to a cohort's visits: the whole command, beside the same steps in pandas."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import compare
from clinrepro.synthetic.cprd import write_extract
from clinrepro.synthetic.options import Extract

COHORT = "results/private/visits/cprd/min5/cohort.json"


def ours(cores, folder):
    """With planning, checksums and every job's start-up. Memory is the largest job's."""
    with tempfile.TemporaryDirectory() as work:
        config = {"sources": {"cprd": {"format": "cprd_gold", "path": str(folder)}}, "tables": ["behrt"]}
        Path(work, "config.json").write_text(json.dumps(config))
        command = [Path(sys.executable).with_name("clinrepro"), "run", COHORT, "--configfile", "config.json"]
        started = time.perf_counter()
        subprocess.run([*command, f"-c{cores}"], cwd=work, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        records = [
            json.loads(path.read_text()) for path in Path(work, "results/private").glob("[sv]*/**/*.json")
        ]
        cohort = json.loads(Path(work, COHORT).read_text())["results"]
    peak = max(record["usage"]["peak_memory_mb"] for record in records if "usage" in record)
    return (
        seconds,
        (cohort["train"] + cohort["dev"] + cohort["test"], cohort["visits"], cohort["entries"]),
        peak,
    )


def _dates(column):
    return pd.to_datetime(column, format="%d/%m/%Y")


def in_pandas(id_type, folder):
    """A file at a time, with only the needed columns, and dates parsed only for codes that map."""
    started = time.perf_counter()

    def read(pattern, **types):
        for path in sorted(folder.rglob(pattern)):
            yield pd.read_csv(path, sep="\t", usecols=list(types), dtype=types, encoding="latin-1")

    def lists(subfolder, column):
        index = pd.read_csv(folder / "caliber/dictionary.csv").dropna(subset=column)
        paths = (folder / "caliber" / subfolder / name for name in index[column])
        return pd.concat(
            pd.read_csv(path, dtype=str).assign(condition=row)
            for row, path in zip(index.index, paths, strict=True)
        )

    people = pd.concat(read("*_Patient_*", patid=id_type, yob=int, accept=int, tod=str, deathdate=str))
    practices = pd.concat(read("*_Practice_*", pracid=int, lcd=str)).set_index("pracid")["lcd"]
    linked = pd.concat(read("linkage_eligibility*", patid=id_type, hes_e=int)).query("hes_e == 1")["patid"]
    people = people[(people["accept"] == 1) & people["patid"].isin(linked)].reset_index(drop=True)
    collected = (people["patid"].astype(int) % 100_000).map(practices)
    until = (
        pd.concat(map(_dates, (people["tod"], people["deathdate"], collected)), axis=1).min(axis=1).to_numpy()
    )
    born = (people["yob"] + 1800 - 1970).to_numpy().astype("datetime64[Y]")
    known = pd.Index(people["patid"])

    def kept(rows, date):
        patient, day = known.get_indexer(rows["patid"]), _dates(rows[date]).to_numpy()
        is_kept = (patient >= 0) & (day >= born[patient]) & (day <= until[patient])
        return pd.DataFrame({"patient": patient, "day": day, "condition": rows["condition"].to_numpy()})[
            is_kept
        ]

    medical = next(read("medical.txt", medcode=id_type, readcode=str))
    medcodes = medical.merge(lists("primary_care", "CPRD"), left_on="readcode", right_on="Readcode")
    medcodes = medcodes[["medcode", "condition"]].drop_duplicates()
    parts = [
        kept(rows.merge(medcodes), "eventdate")
        for table in ("Clinical", "Referral")
        for rows in read(f"*_{table}_*", patid=id_type, eventdate=str, medcode=id_type)
    ]
    prefixes = lists("secondary_care", "ICD")
    for rows in read("hes_diagnosis_hosp*", patid=id_type, admidate=str, ICD=str):
        codes = pd.DataFrame({"ICD": rows["ICD"].dropna().unique()})
        groups = pd.concat(codes.assign(ICD10code=codes["ICD"].str[:end]).merge(prefixes) for end in (3, 5))
        parts.append(kept(rows.merge(groups[["ICD", "condition"]].drop_duplicates()), "admidate"))

    events = pd.concat(parts).drop_duplicates().sort_values(["patient", "day", "condition"])
    visits = events.groupby(["patient", "day"], sort=False).size().reset_index(name="size")
    visits = visits[visits.groupby("patient")["day"].transform("size") >= 5]
    events = events[events["patient"].isin(visits["patient"].unique())]
    visits["age"] = (visits["day"].to_numpy().astype("datetime64[M]") - born[visits["patient"]]).astype(int)
    visits["split"] = np.random.default_rng(0).random(len(people))[visits["patient"]] < 0.2
    with tempfile.TemporaryDirectory() as work:
        visits.to_parquet(Path(work, "visits"))
        events["condition"].to_frame().to_parquet(Path(work, "conditions"), index=False)
    return time.perf_counter() - started, (visits["patient"].nunique(), len(visits), len(events))


def compare_on(folder, patients):
    contenders = {
        "clinrepro, two cores": partial(ours, 2),
        "clinrepro, one job at a time": partial(ours, 1),
        "pandas, identifiers as text": partial(in_pandas, str),
        "pandas, identifiers as integers": partial(in_pandas, "int64"),
    }
    compare(f"CPRD files to sequences: {patients:,} generated patients", contenders, folder)


def run(cprd_patients):
    for count in (cprd_patients // 10, cprd_patients):
        with tempfile.TemporaryDirectory() as folder:
            write_extract(Extract(patients=count, volume="real"), Path(folder))
            compare_on(Path(folder), count)
