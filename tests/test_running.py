"""What replaces parts of Snakemake on the way to a job. The workflow's own tests run them end to end."""

import asyncio
import json
import random
import sys
import threading
from dataclasses import asdict, dataclass
from types import SimpleNamespace

import pytest
from snakemake.scheduling import greedy
from snakemake.scheduling.job_scheduler import JobScheduler

from clinrepro import cli
from clinrepro.failures import Failure
from clinrepro.jobs import Job
from clinrepro.planning.graph import Graph
from clinrepro.running.forks import Forks
from clinrepro.running.scheduling import Scheduler
from clinrepro.synthetic.options import Clinic


@dataclass(eq=False)
class Waiting:
    priority: int
    scheduler_resources: dict
    input: tuple = ()


@pytest.mark.parametrize(("cores", "nodes"), [(6, sys.maxsize), (sys.maxsize, 5)])
def test_jobs_are_chosen_as_snakemake_would(monkeypatch, cores, nodes):
    def set_up(self):
        self.resources = {"_cores": cores, "_nodes": nodes, "gpus": 2, "_job_count": sys.maxsize}
        self.global_resources, self._validated_jobs, self._input_sizes = dict(self.resources), set(), {}
        self._scheduler = greedy.Scheduler(None, greedy.SchedulerSettings(), None)
        self._job_selector, self._lock = self._scheduler.select_jobs, threading.Lock()
        self.workflow, self.job_rate_limiter = SimpleNamespace(async_run=asyncio.run), None

    monkeypatch.setattr(JobScheduler, "__init__", set_up)
    monkeypatch.setattr(JobScheduler, "remaining_jobs", [])
    schedulers, draw, each = (Scheduler(), JobScheduler()), random.Random(0), {"_nodes": 1, "_job_count": 1}
    later = [
        Waiting(priority, each | {"_cores": draw.choice([1, 1, 4]), "gpus": draw.choice([0, 1])})
        for priority in draw.sample(range(60), 60)
    ]
    ready, running = set(), []
    while later or ready:
        ready, later = ready | set(later[:4]), later[4:]
        ours, theirs = (set(scheduler.job_selector(list(ready))) for scheduler in schedulers)
        assert ours == theirs
        ready -= ours
        running += sorted(ours, key=lambda job: job.priority)
        ended = running.pop(0)
        for scheduler in schedulers:
            scheduler._free_resources(ended)
        if draw.random() < 0.2:  # to be tried again
            ready.add(ended)


def test_a_forked_job_has_its_own_log_and_outcome_and_a_dead_parent_is_replaced(here, capfd):
    def run(job):
        spec = json.dumps({key: value for key, value in asdict(job).items() if key != "step"})
        arguments = [job.step, spec, "--context", "{}", "--log", "job.log"]
        return forks.run("pyarrow", {"OMP_NUM_THREADS": "3"}, arguments)

    forks, broken = Forks(), Graph({}, 1).add("generate_clinic", {}, {"patients": "many"})
    assert not run(broken)
    assert Failure.left_by(broken).kind == "fault"
    assert "OMP_NUM_THREADS=3\nTraceback" in (here / "job.log").read_text()

    ((parent, _),) = forks._parents.values()
    parent.kill()
    parent.wait()
    assert run(job := Graph({}, 1).add("generate_clinic", {}, Clinic(patients=20).model_dump()))
    assert Job.load(job.output("record")).fingerprint == job.fingerprint

    ((parent, _),) = forks._parents.values()
    forks.close()
    assert parent.returncode == 0
    assert "Warning" not in capfd.readouterr().err


def test_the_slurm_plugins_efficiency_report_is_still_within_reach(monkeypatch):
    name = "snakemake_executor_plugin_slurm.efficiency_report"
    monkeypatch.setitem(sys.modules, name, None)
    cli._defer_efficiency_report()

    with pytest.raises(TypeError, match=r"create_efficiency_report\(\) missing"):
        sys.modules[name].create_efficiency_report()
