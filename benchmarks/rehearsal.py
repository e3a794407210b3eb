"""The workflow on generated records of real size, with each job's needs beside what it asks Slurm for.

`extract` and `prepare` are the real command at paper scale, on one fold, with CBOW, Word2Vec and FastText
cut to one epoch; all models but TransICD share one CBOW.
Every model's job is then cut short as rehearsal_jobs.py says, and scored at full size.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from benchmarks.rehearsal_jobs import rehearse, shortened
from clinrepro.planning.demands import BASE_MB, estimate, is_light
from clinrepro.planning.graph import is_outdated, last_run
from clinrepro.planning.plan import Plan

WASTEFUL = 4  # times a job's need, beyond the base memory and an hour
HOUR, ALLOCATION_HOURS = 3600, 12  # the profile's `max_runtime`
EMBEDDED = [
    "caml",
    "dr_caml",
    "cnn",
    "bigru",
    "leam",
    "multirescnn",
    "laat",
    "joint_laat",
    "transicd",
    "msmn",
]
ONE_EPOCH = {"embedding_epochs": 1, "embedding_min_tokens": None}
SHARED = {"cleaner": "caml", "min_notes": 1, "embedding_size": 100}  # MSMN's, whose vocabulary is the largest
CODING = [*EMBEDDED, "c_lstm_att", "plm_icd", "sparse_lr"]
MIMIC = {
    "sources": {
        "mimic": {"format": "mimic3", "path": "records"},
        "umls": {"format": "umls", "path": "records"},
        "pairs": {"format": "term_pairs", "path": "records/term_pairs.csv"},
    },
    "tables": {
        "msmn_50": {"models": [*CODING, "lr"], "seeds": 1},
        "msmn_full": {"models": CODING},  # no table has lr here, whose weights would be 4 GB
        "clinicalbert_language": {"folds": 1},
        "clinicalbert_similarity": {},
        "clinicalbert_discharge": {"folds": 1},
        "clinicalbert_early": {"folds": 1},
        "behrt": {"seeds": 1, "horizons": ["next_visit"]},
        "mime_size": {
            "splits": 1,
            "models": ["mime"],
            "subsets": ["E4"],
            "outcome": "own",
            "codes": ["V45.81"],
        },
        "mime_sequential": {"splits": 1, "models": ["mime_aux"]},
    },
    "models": dict.fromkeys(EMBEDDED, ONE_EPOCH | SHARED)
    | {"transicd": ONE_EPOCH}
    | {name: {"epochs": 1, "min_tokens": None} for name in ("word2vec", "fasttext")}
    | {name: {"encoder": "untrained"} for name in ("plm_icd", "clinicalbert")},
}
CPRD = {
    "sources": {"cprd": {"format": "cprd_gold", "path": "records"}},
    "tables": {
        "mime_size": {
            "splits": 1,
            "models": ["mime"],
            "subsets": ["E4"],
            "outcome": "own",
            "codes": ["A00"],
            "encounters": 1,
            "ages": [0, 120],
        },
        "mime_sequential": {"splits": 1},
    },
}


def _clinrepro(*words):
    done = subprocess.run(
        [Path(sys.executable).with_name("clinrepro"), *words], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])


def prepare(config, patients):
    if not Path("records").exists():
        kind = next(iter(config["sources"].values()))["format"]
        _clinrepro("synth", "records", "--format", kind, "--patients", str(patients), "--volume", "real")
    Path("config.json").write_text(json.dumps(config | {"code_change": "retrain"}))
    _clinrepro("run", "extract", "prepare", "--configfile", "config.json", "-c1")


def train_and_score(graph, every_model):
    """Each dataset's first run is scored. The others' predictions, 500 MB each on all codes, are deleted."""
    seen = set()
    for score in graph.of("score"):
        key, run = (score.names["dataset"], score.settings["scorer"]), graph.jobs[score.needs["run"]]
        jobs = [run] * every_model if key in seen else [score]
        seen.add(key)
        for job in (each for last in jobs for each in _in_order(graph, last)):
            if not last_run(job) or is_outdated(job):
                rehearse(job)
        if score not in jobs and "cleaned" in run.needs:
            run.output("predictions").unlink(missing_ok=True)


def _in_order(graph, last):
    records = {job.outputs["record"] for job in graph.lineage(last)}
    return [job for record, job in graph.jobs.items() if record in records]


def _label(job):
    if job.step in ("train", "score"):
        return " ".join([job.step, job.names["dataset"].replace("_generated", ""), job.names["model"]])
    detail = job.names.get("model") or job.names.get("text") or job.names.get("part", "")
    return f"{job.step} {detail.replace('_generated', '').partition('-')[0]}".strip()


def measured(config, patients, folder, every_model):
    """Label -> for each of its jobs: seconds, peak MB, and its demand unless it runs on the login node."""
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        prepare(config, patients)
        plan, rows = Plan(json.loads(Path("config.json").read_text())), defaultdict(list)
        train_and_score(plan.graph, every_model)
        for job in plan.graph.jobs.values():
            if done := last_run(job):
                demand = estimate(shortened(job), plan.graph, gpu=False, is_queued=False)
                asked = None if is_light(job.step, plan) else demand
                rows[_label(job)].append((done.usage["seconds"], done.usage["peak_memory_mb"], asked))
    return rows


def flags(label, seconds, mb, demand):
    """A longer job goes on from its checkpoint, so times are compared within one allocation."""
    if not demand:
        return []
    seconds, asked = (min(each, ALLOCATION_HOURS * HOUR) for each in (seconds, 60 * demand.runtime))
    found = {
        "KILLED: memory": mb > demand.mem_mb,
        "queued again" if label.startswith(("train", "fit_")) else "KILLED: time": seconds > asked,
        "too much memory": demand.mem_mb - BASE_MB > WASTEFUL * mb,
        "too much time": asked - HOUR > WASTEFUL * seconds,
    }
    return [flag for flag, holds in found.items() if holds]


def _print(title, rows, tenth):
    """Of several jobs, the longest and the largest are shown, and all are checked and summed for growth."""
    headings = ["rule", "jobs", "seconds", "asks for", "peak MB", "asks for", "growth", "flags"]
    print(f"\n{title}\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    for label, jobs in rows.items():
        (seconds, _, slow), (_, mb, large) = (max(jobs, key=lambda job: job[at]) for at in (0, 1))
        growth = ""
        if label in tenth and not label.startswith("train"):
            growth = f"{sum(job[0] for job in jobs) / sum(job[0] for job in tenth[label]):.1f}×"
        asks = (f"{60 * slow.runtime:,}", f"{large.mem_mb:,}") if slow else ("not queued", "")
        found = ", ".join(sorted({flag for job in jobs for flag in flags(label, *job)}))
        cells = [
            label,
            str(len(jobs)),
            f"{seconds:,.{int(seconds < 10)}f}",
            asks[0],
            f"{mb:,}",
            asks[1],
            growth,
            found,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def run(mimic_patients, cprd_patients):
    for name, config, count in (("MIMIC-III", MIMIC, mimic_patients), ("CPRD", CPRD, cprd_patients)):
        if count:
            with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, OMP_NUM_THREADS="1"):
                tenth = measured(config, count // 10, Path(folder, "tenth"), False)
                rows = measured(config, count, Path(folder, "whole"), True)
            _print(f"Rehearsal: {name}, {count:,} generated patients, one thread", rows, tenth)
