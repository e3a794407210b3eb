"""PyHealth's side of pyhealth_comparison.py. It runs in PyHealth's own environment and a scratch folder."""

import json
import os
import random
import socket
import sys
import time
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path
from typing import ClassVar


def _stay_offline(event, arguments):
    """Dask talks to its worker over the loopback. Nothing else may be looked up or reached."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX:
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", socket.gethostname()):
        raise OSError(f"The benchmark uses no network, but {host} was asked for.")


sys.addaudithook(_stay_offline)
os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", HF_HUB_OFFLINE="1", TQDM_DISABLE="1")

# Only the columns that are needed. A diagnosis is dated at discharge, as in PyHealth's own config.
TABLES = {
    "patients": {"file_path": "PATIENTS.csv.gz", "patient_id": "subject_id", "attributes": ["dob"]},
    "diagnoses_icd": {
        "file_path": "DIAGNOSES_ICD.csv.gz",
        "patient_id": "subject_id",
        "join": [
            {"file_path": "ADMISSIONS.csv.gz", "on": "hadm_id", "how": "inner", "columns": ["dischtime"]}
        ],
        "timestamp": "dischtime",
        "attributes": ["icd9_code"],
    },
}


def examples(folder):
    """Its libraries are imported here, so that Dask's worker need not import them all again."""
    import polars as pl
    from pyhealth.datasets import MIMIC3Dataset, PatientSplit
    from pyhealth.processors import MultiLabelProcessor
    from pyhealth.tasks import BaseTask

    groups, counts = json.loads(Path(folder, "groups.json").read_text()), Counter()

    class NextVisit(BaseTask):
        task_name = "next_visit"
        input_schema: ClassVar = {"conditions": "nested_sequence"}
        output_schema: ClassVar = {"target": "multilabel"}

        def pre_filter(self, events):
            """Most patients have one stay. Leaving them out here spares an object for each."""
            days = events.group_by("patient_id").agg(pl.col("timestamp").drop_nulls().n_unique())
            kept = days.filter(pl.col("timestamp") > 1).collect()["patient_id"]
            return events.filter(pl.col("patient_id").is_in(kept.implode()))

        def __call__(self, patient):
            born = date.fromisoformat(patient.get_events("patients", return_df=True)["patients/dob"][0][:10])
            rows, by_day = patient.get_events("diagnoses_icd", return_df=True), defaultdict(set)
            for moment, code in zip(rows["timestamp"], rows["diagnoses_icd/icd9_code"], strict=True):
                if code in groups and moment.date() >= born:
                    by_day[moment.date()].add(groups[code])
            if len(by_day) < 2:
                return []
            visits = list(map(sorted, by_day.values()))
            counts.update(visits=len(visits), entries=sum(map(len, visits)))
            cut = random.Random(patient.patient_id).randrange(1, len(visits))
            sample = {"patient_id": patient.patient_id, "conditions": visits[:cut], "target": visits[cut]}
            return [sample | {"ages": [(day - born).days for day in by_day][:cut]}]

    Path("tables.yaml").write_text(json.dumps({"version": "1.4", "tables": TABLES}))
    dataset = MIMIC3Dataset(folder, ["diagnoses_icd"], config_path="tables.yaml", cache_dir="cache")
    dataset.tables = list(TABLES)  # it would also load admissions and ICU stays as events
    labels = MultiLabelProcessor()  # fitted on training alone, it would refuse the others' conditions
    labels.fit([{"target": groups.values()}], "target")
    splits = dataset.set_task(
        NextVisit(), output_processors={"target": labels}, split=PatientSplit((0.72, 0.08, 0.2), seed=0)
    )
    return sum(map(len, splits)), counts["visits"], counts["entries"]


def model(name, work, device, case_file):
    """Seconds a batch, through its own loader and Trainer, from samples that are tensors in memory."""
    import torch
    from pyhealth.datasets import create_sample_dataset, get_dataloader
    from pyhealth.models import RETAIN, Deepr
    from pyhealth.trainer import Trainer

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    case = json.loads(Path(case_file).read_text())
    # Deepr gets the paper's sentences, since it would join nested visits in a slow loop.
    kind = "nested_sequence" if name == "retain" else "sequence"
    dataset = create_sample_dataset(case["samples"], {"codes": kind}, {"target": "multilabel"})
    network = {"retain": RETAIN, "deepr": Deepr}[name](dataset, **case["sizes"])
    trainer = Trainer(network, device=device, enable_logging=False)
    loader = get_dataloader(dataset, case["batch_size"], shuffle=work == "step")

    def epoch():
        started = time.perf_counter()
        if work == "step":
            trainer.train(loader, epochs=1, optimizer_params={"lr": 1e-3, "fused": True})
        else:
            trainer.inference(loader)
        return (time.perf_counter() - started) / len(loader)

    seconds = min(epoch() for _ in range(case["epochs"]))
    layers = [each for key, each in network.named_parameters() if "embedding" not in key]
    tokens = sum(int(sample["codes"].count_nonzero()) for sample in dataset)
    on_gpu = [torch.cuda.max_memory_reserved() >> 20] if device == "cuda" else []
    return seconds, [tokens, sum(each.numel() for each in layers)], *on_gpu


def versions():
    """This also compiles the bytecode of what the timed runs import."""
    import pyhealth.models
    import pyhealth.trainer
    import torch

    return f"PyHealth {pyhealth.__version__} on torch {torch.__version__}"


if __name__ == "__main__":
    command = {"examples": examples, "model": model, "versions": versions}[sys.argv[1]]
    Path("result.json").write_text(json.dumps(command(*sys.argv[2:])))
