"""Real signals to real jobs, and to Snakemake, on one machine."""

import itertools
import json
import os
import re
import shutil
import signal
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from gensim.models import Word2Vec
from safetensors.numpy import load_file

from clinrepro.checkpoints import Checkpoint
from clinrepro.errors import Stopped
from clinrepro.jobs import read_json
from clinrepro.planning.plan import Plan
from clinrepro.running import takeover
from clinrepro.steps.__main__ import run
from clinrepro.text.corpus import fitting_documents, load_words
from invented import note_rows, write_csv
from projects import NOTES, Project, run_steps, wait_for

CONFIG = {
    "scale": "demo",
    "sources": NOTES,
    "tables": {"mine": {"like": "transicd", "models": ["held"], "seeds": 2}},
}
SNAKEMAKE = [sys.executable, "-m", "snakemake", "-c2"]
RUN = "held/seed0"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("whole"), CONFIG)
    project.snakemake()
    return project


@pytest.fixture
def project(whole, tmp_path):
    copy = whole.copy_to(tmp_path / "copy")
    shutil.rmtree(copy.run_file(RUN, ""))
    (copy.folder / "results/private/logs/kept/train.notes_top50_demo.held.0.log").unlink()
    return copy


def interrupt(project, sign=signal.SIGTERM):
    project.hold(0)
    workflow = project.start([*SNAKEMAKE, "--until", "train"])
    os.kill(project.held(0)["pid"], sign)
    console = project.finish(workflow, fails=True)
    assert "Traceback" not in console
    return console


@pytest.mark.parametrize(
    ("sign", "minutes", "words"), [(signal.SIGTERM, 5, "told to stop"), (signal.SIGKILL, 1e-9, "was killed")]
)
def test_a_signal_in_mid_epoch_changes_no_bit_of_the_weights(project, whole, sign, minutes, words):
    project.configure("checkpoint_minutes", minutes)

    assert f"train notes_top50_demo/held/0 failed: it {words}" in interrupt(project, sign).replace(
        "was told", "told"
    )
    project.snakemake("--until", "train")

    steps = int(re.search(r"Resuming after step (\d+)", project.log(RUN))[1])
    assert steps == 9 if sign == signal.SIGTERM else 0 < steps < 9
    assert project.weights(RUN) == whole.weights(RUN)
    assert project.record(RUN)["usage"]["attempts"] == 2
    assert {path.suffix for path in project.run_file(RUN, "").iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("change", ["settings", "code", "inputs"])
def test_a_checkpoint_is_not_used_after_a_change(project, change):
    project.configure("tables.mine.seeds", 1)
    interrupt(project)

    if change == "settings":
        project.configure("models.held.epochs", 7)
    elif change == "code":
        project.edit("training/loop.py", "[seed, 1 + each]", "[1 + each, seed]")
    else:  # made again from the same settings, but perhaps on another machine
        next(project.folder.glob("results/private/cohorts/*/*/*/*/vectors.safetensors")).unlink()
    project.snakemake("--until", "train")

    assert "Starting afresh" in project.log(RUN)
    assert "Resuming" not in project.log(RUN)


def test_new_code_does_not_silently_discard_hours_of_an_unfinished_run(project):
    interrupt(project)
    progress = read_json(path := project.run_file(RUN, "train.progress"))
    path.write_text(json.dumps(progress | {"usage": {"seconds": 7200}}))
    project.edit("training/loop.py", "[seed, 1 + each]", "[1 + each, seed]")

    refusal = project.snakemake(fails=True)

    assert f"can resume:\n  results/private/runs/notes_top50_demo/{RUN}  (2.0 h)" in refusal


def test_a_job_refuses_code_that_changed_while_it_waited(project):
    command = next(words for words in project.commands() if "train" in words)
    project.edit("models/bigru.py", "import torch", "import torch, os")
    project.call(command)

    project.edit("training/loop.py", "[seed, 1 + each]", "[1 + each, seed]")

    assert "code changed after this job was planned" in project.call(command, fails=True)


def test_after_snakemake_is_killed_finished_runs_stay_and_running_ones_resume(project, whole):
    shutil.rmtree(project.run_file("held/seed1", ""))
    project.hold(0)
    project.hold(1)
    workflow = project.start(SNAKEMAKE)
    orphans = [psutil.Process(project.held(seed)["pid"]) for seed in (0, 1)]
    refusal = project.snakemake(fails=True)
    assert f"also running here: process {workflow.pid}" in refusal

    workflow.kill()
    (project.folder / "hold1").unlink()
    wait_for(project.run_file("held/seed1", "train.json").exists)
    finished = project.record("held/seed1")
    assert orphans[0].is_running()
    project.snakemake()

    assert project.record("held/seed1") == finished
    assert "Resuming after step 9" in project.log(RUN)
    assert project.table("mine") == whole.table("mine")


def test_a_call_on_another_login_node_counts_as_killed_only_once_it_is_silent(here, monkeypatch):
    monkeypatch.setattr(takeover, "SILENCE_SECONDS", 1)
    takeover.CLAIMS.mkdir(parents=True)
    claim, owner = takeover.CLAIMS / "other.json", {"host": "login2", "pid": 1, "on_slurm": False, "beat": 1}
    claim.write_text(json.dumps(owner))

    with monkeypatch.context() as patch:
        patch.setattr(
            takeover.time, "sleep", lambda seconds: claim.write_text(json.dumps(owner | {"beat": 2}))
        )
        assert not takeover.take_over()
    assert takeover.take_over()
    assert not claim.exists()


def test_a_suspended_call_that_was_taken_over_ends_when_it_wakes(project):
    project.hold(0)
    workflow = project.start(SNAKEMAKE)
    job = psutil.Process(project.held(0)["pid"])

    next(project.folder.glob("results/private/claims/*.json")).unlink()

    assert "another call has taken this folder over" in project.finish(workflow, fails=True)
    job.kill()


def test_outputs_without_their_record_are_made_again(project, whole):
    weights = whole.run_file(RUN, "weights.safetensors").relative_to(whole.folder)
    (project.folder / weights).parent.mkdir()
    (project.folder / weights).write_bytes(whole.weights(RUN)[:100])

    assert project.pending(str(weights)) == {"train notes_top50_demo/held/0"}


@pytest.mark.parametrize(
    ("model", "step", "output"), [("sparse_lr", "train", "weights"), ("caml", "fit_embedding", "vectors")]
)
def test_linear_models_and_cbow_resume_too(here, monkeypatch, capsys, model, step, output):
    write_csv("notes.csv", note_rows())
    config = CONFIG | {"tables": {"mine": {"like": "transicd", "models": [model]}}}
    (done,) = run_steps(config, step)
    expected = done.output(output).read_bytes()
    (job,), changing = Plan(config).graph.of(step), Checkpoint.changing

    @contextmanager
    def with_sigterm_in_the_second(checkpoint):
        with changing(checkpoint):
            if next(changes) == 2:
                signal.raise_signal(signal.SIGTERM)
            yield

    changes = itertools.count(1)
    monkeypatch.setattr(Checkpoint, "changing", with_sigterm_in_the_second)
    with pytest.raises(Stopped):
        run(job)
    run(job)

    assert re.search(r"Resuming after \w+ 2\.", capsys.readouterr().out)
    assert job.output(output).read_bytes() == expected


def test_cbow_by_single_epochs_is_gensims_own_training(here):
    write_csv("notes.csv", note_rows())
    (job,) = run_steps(
        CONFIG | {"tables": {"mine": {"like": "transicd", "models": ["caml"]}}}, "fit_embedding"
    )
    words = np.array(load_words(job.need("cleaned")))
    notes = [
        words[ids] for ids in fitting_documents(job.need("cleaned"), all_splits=False, descriptions=False)
    ]
    (here / "corpus.txt").write_text("".join(" ".join(note) + "\n" for note in notes))
    plain = Word2Vec(vector_size=32, seed=0, min_count=1, workers=1)
    plain.build_vocab_from_freq(dict(zip(*np.unique(np.concatenate(notes), return_counts=True), strict=True)))

    plain.train(corpus_file="corpus.txt", total_words=job.results["tokens"], epochs=20)

    expected = plain.wv[read_json(job.need("vocabulary").output("words"))]
    assert load_file(job.output("vectors"))["vectors"] == pytest.approx(expected, abs=1e-6)
