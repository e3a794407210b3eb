"""A rule's values, from the plan."""

import json
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from clinrepro.jobs import Job
from clinrepro.planning.demands import is_light
from clinrepro.planning.graph import is_outdated
from clinrepro.planning.layout import PRIVATE
from clinrepro.running.call import Call
from clinrepro.running.rule import Rule, Wildcards

# Snakemake's memory of past params can be lost, or lag behind jobs that outlived it. So every job has this
# file as an input, whose age is ignored unless the fingerprint in the job's record is out of date.
CHANGE_MARK = Path(PRIVATE, "settings_or_code_changed")
RESOURCES = ("mem_mb", "runtime", "local_gpu_jobs", "gres", "slurm_account", "slurm_partition", "slurm_extra")
SPEC = ("names", "settings", "code", "needs", "upstream", "fingerprint", "recipe", "outputs")


@cache
def _renew_change_mark() -> None:
    CHANGE_MARK.write_text(f"{time.time_ns()}\n")  # Snakemake also compares small inputs by content


class PlannedRule(Rule):
    def __init__(self, call: Call, step: str) -> None:
        super().__init__(step, is_light(step, call.plan), RESOURCES)
        self._call = call
        if not CHANGE_MARK.exists():
            _renew_change_mark()

    def _inputs(self, job: Job) -> list[str]:
        self._call.begin()
        jobs = self._call.plan.graph.jobs
        files = [path for record in job.needs.values() for path in jobs[record].outputs.values()]
        if is_outdated(job):
            _renew_change_mark()
            return [*files, str(CHANGE_MARK)]
        return [*files, ancient(str(CHANGE_MARK))]

    def value(self, name: str, wildcards: Wildcards, attempt: int = 1) -> Any:
        job = self._call.job(self.step, wildcards)
        match name:
            case "inputs":
                return self._inputs(job)
            case "spec":
                return json.dumps({key: value for key, value in asdict(job).items() if key in SPEC})
            case "context":
                setup = job.setup | {"gpu": self._call.gpu_use(job)}
                return json.dumps({"files": job.files, "labels": job.labels, "setup": setup})
            case "python":
                return self._call.python
            case _:
                return self._call.resources(job, attempt, self.is_local).get(name)
