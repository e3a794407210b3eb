"""Snakemake's own time for clinrepro's jobs, beside a bare Snakefile with as many, and a job's start-up."""

import itertools
import re
import shutil
import subprocess
import sys
import time
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import psutil
import yaml

from benchmarks.harness import compare
from clinrepro.config.entries import built_in
from clinrepro.jobs import Job
from clinrepro.planning.plan import Plan

ROOT = Path(__file__).parents[1]
CLINREPRO = [sys.executable, "-c", "from clinrepro.cli import app; app()"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--scheduler", "greedy"]
SOURCES = {
    "mimic": {"format": "mimic3", "path": "../mimic"},
    "umls": {"format": "umls", "path": "../mimic"},
    "pairs": {"format": "term_pairs", "path": "../mimic/term_pairs.csv"},
    "gold": {"format": "cprd_gold", "path": "../gold"},
}
MODELS = 5
COPY = "cd ready && cp --parents {output} .."
# One output a job, and no settings, resources or logs.
BARE = """
rule all:
    input: expand("runs/{{seed}}/score", seed=range({runs}))
rule train:
    input: "config.yaml"
    output: "runs/{{seed}}/train"
    shell: "touch {{output}}"
rule score:
    input: "runs/{{seed}}/train"
    output: "runs/{{seed}}/score"
    shell: "touch {{output}}"
"""
# The workflow, with another command for its runs.
CHANGED = """
include: {snakefile!r}
for name in ("train", "score"):
    step = getattr(steps, name)
    step.command = workflow.get_rule(name).shellcmd = {command!r}.replace("COMMAND", step.command)
"""


def timed(*command):
    """Seconds, the jobs that were left to do, and Snakemake's peak MB."""
    started, memory = time.perf_counter(), 0
    with Path("console.txt").open("w") as console:
        process = psutil.Popen([*command, "--cores", "2"], stdout=console, stderr=subprocess.STDOUT)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = max(memory, process.memory_info().rss >> 20)
        time.sleep(0.02)
    seconds, output = time.perf_counter() - started, Path("console.txt").read_text()
    if process.returncode:
        raise SystemExit(output[-3000:])
    return seconds, int(found[1]) if (found := re.search(r"^total +(\d+)", output, re.M)) else 0, memory


def ours(*arguments):
    return timed(*CLINREPRO, "run", *arguments, "--configfile", "config.yaml")


def changed(command, *arguments):
    Path("changed.smk").write_text(CHANGED.format(snakefile=str(ROOT / "Snakefile"), command=command))
    files = "--snakefile", "changed.smk", "--configfile", "config.yaml"
    return timed(*SNAKEMAKE, *arguments, *files, "--workflow-profile", str(ROOT / "profiles/default"))


def bare(jobs, *arguments):
    """`all` is one of the jobs, and with an even number of them the last run is left unscored."""
    last = [f"runs/{jobs}/train"] * (1 - jobs % 2)
    Path("bare.smk").write_text(BARE.format(runs=(jobs - 1) // 2))
    return timed(*SNAKEMAKE, "all", *last, *arguments, "--snakefile", "bare.smk")


def configure(**config):
    Path("config.yaml").write_text(yaml.safe_dump(config))
    return Plan(config).graph


def project(name):
    Path(name).mkdir()
    return chdir(name)


def dry_runs():
    tables = {name: table for name, table in built_in("tables").items() if table.get("format") != "mimic4"}
    for times in (1, 10):
        with project(f"dry{times}"):
            seeds = {name: {"seeds": times * table["seeds"]} for name, table in tables.items()}
            graph = configure(sources=SOURCES, tables=seeds)
            last = itertools.chain(graph.of("tabulate"), *graph.figures.values())
            jobs = 1 + len({each.outputs["record"] for job in last for each in graph.lineage(job)})
            contenders = {"clinrepro": partial(ours, "all"), "a bare Snakefile": partial(bare, jobs)}
            compare(f"A dry run of every table, with {times}× the seeds: {jobs:,} jobs", contenders, "-n")


def copied_runs(runs):
    """Fits one run, and lays out copies of it under ready/. Gives the jobs' graph."""
    models = {f"copy{number}": {"like": "lr"} for number in range(MODELS)}
    config = {"sources": {"mimic": SOURCES["mimic"]}, "models": models}
    one = configure(**config, tables={"transicd": {"models": ["lr"], "seeds": 1}})
    ours(one.of("score")[0].outputs["record"])
    graph = configure(**config, tables={"transicd": {"models": list(models), "seeds": runs // MODELS}})
    for step in ("train", "score"):
        original = Job.load(one.of(step)[0].output("record"))
        for job in graph.of(step):
            Path("ready", job.output("record").parent).mkdir(parents=True, exist_ok=True)
            for name, path in job.outputs.items():
                shutil.copy(original.output(name), Path("ready", path))
            job.write(Path("ready", job.output("record")), original.results, original.usage)
    return graph


def scheduled():
    seconds, jobs, memory = changed(COPY, "all", "--until", "score")
    return seconds, jobs + 1, memory  # with `all`


def real_runs(runs):
    with project(f"real{runs}"):
        graph, jobs = copied_runs(runs), 2 * runs + 1
        contenders = {"clinrepro": scheduled, "a bare Snakefile": partial(bare, jobs)}
        compare(f"Running {2 * runs:,} jobs that take no time", contenders)
        ours("all")
        print(f"\nThose {runs} runs, by each job's record:\n\n| | seconds | peak MB |\n| --- | --- | --- |")
        for job in graph.of("track", "tabulate"):
            usage = Job.load(job.output("record")).usage
            print(f"| {job.step} | {usage['seconds']:.3g} | {usage['peak_memory_mb']:,} |", flush=True)
        contenders = {"clinrepro": partial(ours, "all"), "a bare Snakefile": partial(bare, jobs)}
        compare(f"The same {2 * runs:,} jobs again, with nothing to do", contenders)


def start_up(runs=8):
    with project("start"):
        table = {"models": ["cnn"], "seeds": runs}
        configure(sources=SOURCES, scale="demo", models={"cnn": {"epochs": 1}}, tables={"transicd": table})
        ours("prepare")
        contenders = {"clinrepro": ours, "a new Python for each job": partial(changed, "exec COMMAND")}
        title = f"Training and scoring {runs} tiny networks"
        compare(title, contenders, "all", "--until", "score", "--forcerun", "train")


def run():
    """In the current folder."""
    subprocess.run([*CLINREPRO, "synth", "mimic", "--patients", "200"], check=True, capture_output=True)
    subprocess.run([*CLINREPRO, "synth", "gold", "--format", "cprd_gold"], check=True, capture_output=True)
    dry_runs()
    for runs in (25, 250):
        real_runs(runs)
    start_up()
