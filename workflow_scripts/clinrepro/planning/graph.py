"""The jobs that a config calls for, each with a fingerprint of all that went into it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from clinrepro.errors import UserError
from clinrepro.jobs import Job, Json, digest
from clinrepro.planning.layout import OUTPUTS
from clinrepro.planning.modules import code_digest, package_digest

Pins = Mapping[
    str, tuple[str, Json]
]  # the code digest and settings that a kept job stays at; see upgrades.py


class Graph:
    def __init__(self, pins: Pins, checkpoint_minutes: float) -> None:
        self.jobs: dict[str, Job] = {}  # by record
        self.pins, self._checkpoint_minutes = pins, checkpoint_minutes
        self.figures: dict[str, list[Job]] = {}  # by table
        self.pin_keys: dict[str, str] = {}  # record -> its key in `pins`

    def add(
        self,
        step: str,
        names: dict[str, str],
        settings: Json,
        needs: Mapping[str, Job] | None = None,
        *,
        chosen: Json | None = None,
        modules: Sequence[str] = (),
        files: Mapping[str, Path | str] | None = None,
        labels: Mapping[str, str] | None = None,
        limits: Json | None = None,
    ) -> Job:
        """Add a job, once however often it is asked for.

        `modules` are those that its step loads by name. `chosen` is the part of the settings that the user
        decided, where the rest are defaults that an upgrade may add to or change. `limits` can only make
        the job refuse, so a change to them reruns nothing.
        """
        needs = needs or {}
        outputs = {name: pattern.format_map(names) for name, pattern in OUTPUTS[step].items()}
        record = outputs["record"]
        recipes = {role: job.recipe for role, job in needs.items()}
        recipe = digest([settings if chosen is None else chosen, recipes])
        modules = [f"clinrepro.steps.{step}", *modules]
        code = code_digest(modules)
        setup = {
            "modules": modules,
            "code": code,
            "package": package_digest(),
            "checkpoint_minutes": self._checkpoint_minutes,
        } | (limits or {})
        self.pin_keys[record] = digest([record, recipe, code, settings])
        code, settings = self.pins.get(self.pin_keys[record], (code, settings))
        upstream = digest({role: job.fingerprint for role, job in needs.items()})
        job = Job(
            step=step,
            names=names,
            settings=settings,
            code=code,
            needs={role: job.outputs["record"] for role, job in needs.items()},
            upstream=upstream,
            fingerprint=digest([settings, code, upstream]),
            recipe=recipe,
            outputs=outputs,
            files={role: str(path) for role, path in (files or {}).items()},
            labels=dict(labels or {}),
            setup=setup,
        )
        if self.jobs.setdefault(record, job).fingerprint != job.fingerprint:
            raise UserError(f"two different jobs would both write {record}. Rename a source or an embedding.")
        return self.jobs[record]

    def of(self, *steps: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.step in steps]

    def lineage(self, job: Job) -> list[Job]:
        """The job and all that it rests on."""
        found, queue = dict[str, Job](), [job.outputs["record"]]
        while queue:
            if (record := queue.pop()) not in found:
                found[record] = self.jobs[record]
                queue += found[record].needs.values()
        return list(found.values())


def last_run(job: Job) -> Job | None:
    """The job that made the outputs now on disk."""
    record = job.output("record")
    try:
        return Job.load(record) if record.exists() else None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{record} is damaged. Delete it, and its job will run again when needed.") from None


def is_outdated(job: Job) -> bool:
    """Whether what is on disk must not pass for this job's work. A record is written last of all."""
    if last := last_run(job):
        return last.fingerprint != job.fingerprint or "try_again" in last.results
    return any(Path(path).exists() for path in job.outputs.values())
