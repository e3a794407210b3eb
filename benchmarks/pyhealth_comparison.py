"""clinrepro beside PyHealth, which needs Python 3.12 and so has an environment of its own."""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks.harness import compare
from benchmarks.model_steps import set_device, where
from clinrepro.groups.ccs import read_ccs
from clinrepro.models.deepr import sentences
from clinrepro.reading import release_csv
from clinrepro.reading.icd import dotted
from clinrepro.synthetic.mimic3 import write_hospital
from clinrepro.synthetic.options import Hospital
from clinrepro.tasks.visit_data import Examples, VisitData
from clinrepro.tasks.visit_neural import VisitTask
from clinrepro.training.loop import Trainer
from clinrepro.visits.histories import Histories

RELEASE = "pyhealth==2.1.0"
SCRIPT = Path(__file__).resolve().with_name("pyhealth_script.py")
EXAMPLES = "results/private/datasets/generated_min2_next_visit/examples.json"
COHORT = "results/private/visits/generated/min2/cohort.json"

CONDITIONS, BATCH_SIZE, BATCHES, EPOCHS = 301, 256, 4, 4
# A history's median visits and most visits, and a visit's mean conditions.
SHAPES = {"short histories, as in MIMIC-III": (1.3, 12, 10), "long histories, as in CPRD": (15, 50, 1.5)}
# Our settings and PyHealth's, whose Deepr has one width of filter.
SIZES = {
    "retain": ({}, {"embedding_dim": 128}),
    "deepr": ({"windows": [3]}, {"embedding_dim": 100, "hidden_dim": 100, "window": 1}),
}


def cached_python():
    """uv keeps the environment, of about 6 GB, in its cache."""
    uv = [Path(sys.executable).with_name("uv"), "tool", "run", "--python", "3.12", "--from", RELEASE]
    return subprocess.check_output([*uv, "python", "-c", "import sys; print(sys.executable)"], text=True)[:-1]


def whole_command(command, work):
    """Its seconds, and the most MB that its processes held at once. Shared pages count in each."""
    log, peak, started = Path(work, "output"), 0, time.perf_counter()
    with log.open("w") as output, subprocess.Popen(command, cwd=work, stdout=output, stderr=output) as child:
        root = psutil.Process(child.pid)
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(True))))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.1)
    if child.returncode:
        raise SystemExit(log.read_text())
    return time.perf_counter() - started, peak >> 20


def in_pyhealth(python, *arguments):
    with tempfile.TemporaryDirectory() as work:
        seconds, peak = whole_command([python, "-I", SCRIPT, *arguments], work)
        return seconds, json.loads(Path(work, "result.json").read_text()), peak


def our_examples(folder):
    with tempfile.TemporaryDirectory() as work:
        config = {"sources": {"generated": {"format": "mimic3", "path": str(folder)}}, "tables": ["behrt"]}
        Path(work, "config.json").write_text(json.dumps(config))
        command = [
            Path(sys.executable).with_name("clinrepro"),
            "run",
            EXAMPLES,
            "--configfile",
            "config.json",
        ]
        seconds, peak = whole_command([*command, "-c2"], work)
        made, cohort = (json.loads(Path(work, path).read_text())["results"] for path in (EXAMPLES, COHORT))
    return seconds, [made["train"] + made["dev"] + made["test"], cohort["visits"], cohort["entries"]], peak


def write_groups(folder):
    """The CCS group of each code in use. PyHealth would have to download its own map."""
    ccs, rows = read_ccs(), release_csv.read(folder / "DIAGNOSES_ICD.csv.gz", ["icd9_code"]).drop_null()
    codes = rows["icd9_code"].unique().to_pylist()
    groups = {code: group for code in codes for group in ccs.groups_of(f"ICD9CM//{dotted(code, 'icd9cm')}")}
    (folder / "groups.json").write_text(json.dumps(groups))


def run_examples(python):
    contenders = {"clinrepro": our_examples, "PyHealth": partial(in_pyhealth, python, "examples")}
    for patients in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            write_hospital(Hospital(patients=patients), Path(folder))
            write_groups(Path(folder))
            title = f"MIMIC-III files to next-visit examples: {patients:,} generated patients, whole commands"
            compare(title, contenders, folder)


def random_examples(median_visits, most_visits, mean_conditions):
    random, count = np.random.default_rng(0), BATCHES * BATCH_SIZE
    visits = np.round(median_visits * random.lognormal(0, 0.7, count)).clip(1, most_visits).astype(int)
    sizes = 1 + random.poisson(mean_conditions - 1, visits.sum())
    conditions = np.concatenate([np.sort(random.choice(CONDITIONS, size, replace=False)) for size in sizes])
    days = random.integers(1, 400, len(sizes)).cumsum()
    return Examples(
        Histories(visits, sizes, days, days * 0, conditions), random.random((count, CONDITIONS)) < 0.02
    )


def tokens_of(name, histories):
    """Each patient's, as lists."""
    if name == "deepr":
        ids, lengths = sentences(histories)
        return [each.tolist() for each in np.split(ids, lengths.cumsum()[:-1])]
    visits = [each.tolist() for each in np.split(histories.conditions, histories.first_entries[1:-1])]
    return [visits[first:end] for first, end in pairwise(histories.first_visits)]


def our_model(name, work, device_name, shape):
    """Seconds a batch, in the fastest of a few epochs."""
    device = set_device(device_name)
    module, examples = importlib.import_module(f"clinrepro.models.{name}"), random_examples(*shape)
    options = module.Options(batch_size=BATCH_SIZE, max_tokens=1000, **SIZES[name][0])  # none is cut short
    model, histories = module.build(options, CONDITIONS).to(device), examples.histories
    task = VisitTask(VisitData(examples, examples, histories), options, device)
    trainer = Trainer(model, task, options, task.precision)

    def epoch(seed):
        started = time.perf_counter()
        if work == "step":
            batches = np.random.default_rng(seed).permutation(len(task)).reshape(BATCHES, -1)
            sum(map(trainer.step, batches)).item()
        else:
            task.predict(model, histories, torch.float32)
        return (time.perf_counter() - started) / BATCHES

    seconds = min(map(epoch, range(EPOCHS)))
    _, *layers = model.parameters()
    tokens = len(sentences(histories)[0] if name == "deepr" else histories.conditions)
    on_gpu = [torch.cuda.max_memory_reserved() >> 20] if device_name == "cuda" else []
    return seconds, [tokens, sum(each.numel() for each in layers)], *on_gpu


def write_case(name, shape, path):
    examples = random_examples(*shape)
    samples = [
        {"codes": codes, "target": np.flatnonzero(truth).tolist()}
        for codes, truth in zip(tokens_of(name, examples.histories), examples.truth, strict=True)
    ]
    case = {"samples": samples, "sizes": SIZES[name][1], "batch_size": BATCH_SIZE, "epochs": EPOCHS}
    path.write_text(json.dumps(case))


def their_model(python, name, work, device, shape):
    with tempfile.TemporaryDirectory() as folder:
        write_case(name, shape, case := Path(folder, "case.json"))
        _, (seconds, check, *on_gpu), peak = in_pyhealth(python, "model", name, work, device, case)
    return seconds, check, *(on_gpu or [peak])


def run_models(python, device):
    """Both must read as many tokens, and have as many weights beyond their embeddings."""
    contenders = {"clinrepro": our_model, "PyHealth": partial(their_model, python)}
    for name, (histories, shape), work in product(SIZES, SHAPES.items(), ("step", "prediction")):
        title = f"`{name}` {work}: {BATCH_SIZE} {histories}, {where(device)}"
        compare(title, contenders, name, work, device, shape)


def run(device="cpu", pyhealth_python=None):
    """Without the Python of an environment that has PyHealth, one is made."""
    python = Path(pyhealth_python or cached_python()).absolute()
    print(f"\n{in_pyhealth(python, 'versions')[1]}; clinrepro on torch {torch.__version__}.")
    if device == "cpu":
        run_examples(python)
    run_models(python, device)
