"""What a workflow adds to training: its graph, jobs' start-up, checkpoints, MLflow, and Slurm."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from benchmarks import job_graph
from benchmarks.harness import compare, median_seconds

ROOT = Path(__file__).parents[1]
CURVES = ("train_loss", "dev_loss", "dev_f1_micro_at_half", "dev_p_at_5", "dev_p_at_8", "learning_rate")
PARAMS = {f"setting{number}": str(number) for number in range(30)}


def _trainer():
    import torch

    from benchmarks.model_steps import random_data
    from clinrepro.models import caml
    from clinrepro.tasks.coding_neural import CodingTask
    from clinrepro.training.loop import Trainer

    options = caml.Options()
    data = random_data(options, [100], codes=8921)
    task = CodingTask(data, options, torch.device("cpu"))
    return Trainer(caml.build(options, data.lexicon), task, options, torch.float32)


def our_checkpoint():
    from clinrepro.checkpoints import Checkpoint

    trainer = _trainer()

    def save():
        checkpoint = Checkpoint(Path("ours.checkpoint"), "key", 0)
        checkpoint.resume(trainer.state)
        with checkpoint.changing():
            pass
        checkpoint.discard()

    return median_seconds(save, 5), None


def torch_save():
    import torch

    trainer = _trainer()

    def save():
        with Path("plain.checkpoint").open("wb") as file:
            torch.save([trainer.model.state_dict(), trainer.optimiser.state, torch.get_rng_state()], file)
            os.fsync(file.fileno())
        Path("plain.checkpoint").unlink()

    return median_seconds(save, 5), None


def _points(epochs):
    return [(name, 1 / epoch, epoch) for epoch in range(1, epochs + 1) for name in CURVES]


def _timed_import(uri, log):
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiment = client.create_experiment("runs")
    seconds = median_seconds(log, 1)
    found = client.search_runs([experiment])
    return seconds, sum(len(client.get_metric_history(run.info.run_id, CURVES[0])) for run in found)


def our_import(runs, epochs):
    from mlflow.entities import Metric

    from clinrepro.tracking.entries import Entry
    from clinrepro.tracking.store import Store

    def log():
        store = Store(uri)
        for run in map(str, range(runs)):
            metrics = [Metric(name, value, 0, epoch) for name, value, epoch in _points(epochs)]
            store.put(Entry("runs", "", run, run, run, 1, params=PARAMS, metrics=metrics))

    return _timed_import(uri := f"sqlite:///ours{runs}.db", log)


def logging_each_epoch(runs, epochs):
    import mlflow

    def log():
        mlflow.set_tracking_uri(uri)
        mlflow.set_experiment("runs")
        for _ in range(runs):
            with mlflow.start_run():
                mlflow.log_params(PARAMS)
                for epoch in range(1, epochs + 1):
                    mlflow.log_metrics(dict.fromkeys(CURVES, 1 / epoch), step=epoch)

    return _timed_import(uri := f"sqlite:///plain{runs}.db", log)


def _snakemake(*arguments):
    command = [sys.executable, "-m", "snakemake", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def queued_job():
    """One small training job, from the call to its end. Both contenders run the same command."""
    Path("small.yaml").write_text("tables: {transicd: {models: [lr]}}")
    target = "results/private/runs/generated_top50/lr/seed0/train.json"
    ours = [target, "--snakefile", str(ROOT / "Snakefile"), "--configfile", "small.yaml"]
    _snakemake(*ours, "-c2")
    lines = _snakemake(*ours, "--force", "--dry-run", "--printshellcmds").splitlines()
    command = next(line for line in lines if "clinrepro.steps" in line).removeprefix("Shell command: ")
    Path("plain.smk").write_text(
        f"rule train:\n  output: {target!r}\n  params: lambda _: {command!r}\n  shell: '{{params}}'\n"
    )
    plain = [
        "--snakefile",
        "plain.smk",
        "--executor",
        "slurm",
        "--jobs",
        "1",
        "--slurm-status-command",
        "squeue",
    ]
    contenders = {
        "clinrepro": [*ours, "--profile", str(ROOT / "slurm")],
        "the plugin as it comes": plain,
        "the plugin, asking after 5 s": [*plain, "--slurm-init-seconds-before-status-checks", "5"],
    }
    print("\nOne small job through Slurm\n\n| | seconds | clinrepro is faster by |\n| --- | --- | --- |")
    times = []
    for name, arguments in contenders.items():
        started = time.perf_counter()
        _snakemake(*arguments, "--force")
        times.append(time.perf_counter() - started)
        print(f"| {name} | {times[-1]:.3g} | {times[-1] / times[0]:.1f}× |", flush=True)


def run():
    # In the current folder, which on a cluster is the disk that jobs see.
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder, chdir(folder):
        job_graph.run()
        compare("Saving CAML on 8,921 codes", {"clinrepro": our_checkpoint, "torch.save": torch_save})
        for runs, epochs in ((25, 5), (250, 5), (5, 200)):
            contenders = {"clinrepro": our_import, "mlflow.log_metrics each epoch": logging_each_epoch}
            compare(f"{runs} runs of {epochs} epochs into MLflow", contenders, runs, epochs)
        if shutil.which("sinfo") and not subprocess.run(["sinfo"], capture_output=True).returncode:
            queued_job()
        else:
            print("\nNo Slurm answers here, so no queued job is timed.")
