"""The directives of each step's rule, from the plan."""

import inspect
import json
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from snakemake.common import overwrite_function_params
from snakemake.io import ancient
from snakemake.resources import Resource

from clinrepro.jobs import digest, write_json
from clinrepro.planning.demands import is_light
from clinrepro.planning.graph import is_outdated
from clinrepro.planning.layout import OUTPUTS, PRIVATE, log_of
from clinrepro.running.call import FOR_A_CLUSTER, Call, command_of

Wildcards = Mapping[str, str]

# Snakemake's memory of past params can be lost, or lag behind jobs that outlived it. So every job has this
# file as an input, whose age is ignored unless the fingerprint in the job's record is out of date.
CHANGE_MARK = Path(PRIVATE, "settings_or_code_changed")
RESOURCES = ("mem_mb", "local_gpu_jobs", *FOR_A_CLUSTER)
LONGEST_ARGUMENT = 50_000
SPEC = ("names", "settings", "code", "needs", "upstream", "fingerprint", "recipe", "outputs")


@cache
def _renew_change_mark() -> None:
    CHANGE_MARK.write_text(f"{time.time_ns()}\n")  # Snakemake also compares small inputs by content


def _argument(value: object) -> str:
    """Linux refuses a long argument, so the spec of a table with hundreds of runs goes through a file."""
    if len(text := json.dumps(value)) <= LONGEST_ARGUMENT:
        return text
    if not (path := Path(PRIVATE, "specs", f"{digest(value)}.json")).exists():
        path.parent.mkdir(exist_ok=True)
        write_json(path, value)
    return str(path)


def _inspected[F: Callable[..., object]](function: F) -> F:
    """Or Snakemake works out its signature anew, two or three times for each call."""
    overwrite_function_params(function, dict(inspect.signature(function).parameters))
    return function


class Rule:
    def __init__(self, call: Call, step: str) -> None:
        self._call, self._step = call, step
        self.outputs, self.log, self.is_local = OUTPUTS[step], log_of(step), is_light(step, call.plan)
        self.group = None if self.is_local else self._group  # Snakemake queues any rule that has one
        self.threads = self._resource("threads")
        self.resources = {name: self._resource(name) for name in RESOURCES}
        self.params = {"spec": self._spec, "context": self._context, "python": self._python}
        self.command = command_of(step)

    @_inspected
    def inputs(self, wildcards: Wildcards) -> list[str]:
        self._call.begin()
        job, jobs = self._call.job(self._step, wildcards), self._call.plan.graph.jobs
        files = [path for record in job.needs.values() for path in jobs[record].outputs.values()]
        if is_outdated(job):
            _renew_change_mark()
            return [*files, str(CHANGE_MARK)]
        return [*files, ancient(str(CHANGE_MARK))]

    @_inspected
    def _group(self, wildcards: Wildcards) -> str | None:
        return self._call.group(self._call.job(self._step, wildcards))

    def _resource(self, name: str) -> Callable[[Wildcards, int], str | int | None]:
        @_inspected
        def value(wildcards: Wildcards, attempt: int) -> str | int | None:
            job = self._call.job(self._step, wildcards)
            return self._call.resources(job, attempt, self.is_local).get(name)

        return value

    @_inspected
    def _spec(self, wildcards: Wildcards) -> str:
        job = self._call.job(self._step, wildcards)
        return _argument({key: getattr(job, key) for key in SPEC})

    # These two take `input`, so that Snakemake never watches them for changes.
    @_inspected
    def _context(self, wildcards: Wildcards, input: object) -> str:
        job = self._call.job(self._step, wildcards)
        setup = job.setup | {"gpu": self._call.gpu_use(job)}
        return _argument({"files": job.files, "labels": job.labels, "setup": setup})

    @_inspected
    def _python(self, wildcards: Wildcards, input: object) -> str:
        return self._call.python


def every_step(call: Call) -> SimpleNamespace:
    """`.train` serves rule `train`."""
    _inspected(Resource.evaluate)
    if not CHANGE_MARK.exists():
        _renew_change_mark()
    return SimpleNamespace(**{step: Rule(call, step) for step in OUTPUTS})
