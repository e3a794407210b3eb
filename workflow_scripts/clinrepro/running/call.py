"""One call of Snakemake: where its jobs run, and what each of them gets there."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from snakemake.exceptions import SpawnedJobError
from snakemake.settings.types import DeploymentMethod

from clinrepro.cluster.attempts import Attempts
from clinrepro.cluster.executor import THREAD_VARIABLES, install
from clinrepro.cluster.groups import install_groups
from clinrepro.cluster.settings import FOR_THE_PLUGIN, SiteSettings, take_settings
from clinrepro.cluster.site import Site
from clinrepro.cluster.slurm import SlurmError
from clinrepro.cluster.survey import survey
from clinrepro.errors import UserError, plain_errors
from clinrepro.jobs import Job, write_json
from clinrepro.planning.demands import Demand, estimate, group_of, wants_gpu
from clinrepro.planning.layout import OUTPUTS, PRIVATE, SERVER
from clinrepro.planning.modules import PACKAGE, libraries_of
from clinrepro.planning.plan import Plan
from clinrepro.running.forks import Forks, heaviest
from clinrepro.running.scheduling import install_scheduler
from clinrepro.running.takeover import Claim, take_over

FOR_A_CLUSTER = ("runtime", "gres", "slurm_extra", *FOR_THE_PLUGIN)


@cache
def _has_local_gpu() -> bool:
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return b"GPU 0:" in subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).stdout


def _arguments(step: str, spec: str, context: str, log: str) -> list[str]:
    return [step, spec, "--context", context, "--log", log]


def command_of(step: str) -> str:
    arguments = _arguments(step, "{params.spec:q}", "{params.context:q}", "{log:q}")
    return " ".join(["{params.python} -P -m clinrepro.steps", *arguments])


class Call:
    def __init__(self, plan: Plan, workflow: Any) -> None:
        self.plan, self._workflow, self._has_begun = plan, workflow, False
        defaults = workflow.resource_settings.default_resources
        by_rule = workflow.resource_settings.overwrite_resources
        # A dry run hides its executor, so there a cluster shows in the site settings.
        self._on_cluster = bool(SiteSettings.model_fields.keys() & set(defaults or ()))
        self._site = Site(take_settings(defaults, by_rule) if self._on_cluster else SiteSettings())
        self._estimates: dict[tuple[str, bool], Demand] = {}
        self._attempts: dict[str, Attempts] = {}  # by record
        self._groups_jobs = False

    def job(self, step: str, wildcards: Mapping[str, str]) -> Job:
        record = OUTPUTS[step]["record"].format_map(dict(wildcards.items()))
        if record not in self.plan.graph.jobs:
            raise SystemExit(f"clinrepro: nothing in the config calls for {record}.")
        return self.plan.graph.jobs[record]

    def target(self, name: str) -> Callable[[object], list[str]]:
        """An input function, so that a table which cannot be built is refused only when asked for."""

        def files(wildcards: object) -> list[str]:
            self.begin()
            with plain_errors():
                return self.plan.target_files(name)

        return files

    def failed_jobs(self) -> list[Job]:
        return list(filter(None, map(self._planned, self._workflow.scheduler.failed)))

    def begin(self) -> None:
        """Input functions call this: no hook lies between choosing an executor and looking at the files."""
        workflow, plugin = self._workflow, self._workflow.executor_plugin
        if self._has_begun or not (workflow.is_main_process and plugin) or workflow.touch:
            return
        self._has_begun = True
        with plain_errors():
            if not workflow.dryrun:
                self._start(plugin.name == "slurm")
            if plugin.name == "slurm" or (workflow.dryrun and self._on_cluster):
                self._survey()
                self._group_jobs()
        self._drop_idle_directives()

    def _drop_idle_directives(self) -> None:
        """Snakemake would work each out for every job, and some of them many times."""
        for rule in map(self._workflow.get_rule, OUTPUTS):
            if not self._uses_conda:
                rule.conda_env = None
            if callable(rule.group) and not self._groups_jobs:
                rule.group = None
            for name in () if self._on_cluster else FOR_A_CLUSTER:
                rule.resources[name] = None

    def _start(self, on_slurm: bool) -> None:
        workflow, self._on_cluster = self._workflow, self._workflow.non_local_exec
        if take_over():
            for lock in workflow.persistence.path.glob("locks/*.lock"):  # as `--unlock` does
                lock.unlink()
        install_scheduler(workflow.scheduling_settings)
        claim = Claim()
        write_json(SERVER, self.plan.config.tracking.model_dump())
        if on_slurm:
            install(workflow, claim, self._site, self._attempts_at)
        # Elsewhere a fork is unsafe, would miss the job's environment, or would idle on a login node.
        deployment = workflow.deployment_settings.deployment_method
        if sys.platform == "linux" and not (deployment or self._on_cluster):
            forks = Forks()
            for rule in map(workflow.get_rule, OUTPUTS):
                if rule.shellcmd == command_of(rule.name):  # unless a user has changed it
                    rule.run_func = partial(self._run, forks, rule.name, rule.run_func)

    def _run(self, forks: Forks, step: str, in_a_shell: Callable[..., None], *given: Any) -> None:
        _, _, params, wildcards, threads, resources, log, *_ = given
        if not (library := heaviest(libraries_of(self.job(step, wildcards).setup["modules"]))):
            in_a_shell(*given)
            return
        environment = dict.fromkeys(THREAD_VARIABLES, str(threads))
        environment |= {"TMPDIR": resources.tmpdir} if resources.get("tmpdir") else {}
        if not forks.run(library, environment, _arguments(step, params.spec, params.context, log[0])):
            raise SpawnedJobError  # for any other, Snakemake prints a traceback of its own

    def _survey(self) -> None:
        needs_gpus = any(wants_gpu(job, self.plan.graph) for job in self.plan.graph.of("train"))
        is_demo = self.plan.config.chosen_scale == "demo"
        try:
            news = survey(self._site, self._workflow.executor_settings, needs_gpus, may_do_without=is_demo)
        except SlurmError as error:
            news = f"Slurm does not answer, so the site settings cannot be checked: {error}"
            if not self._workflow.dryrun:
                raise UserError(news) from None
        if news:
            print(f"clinrepro: {news}", file=sys.stderr)

    def _group_jobs(self) -> None:
        def demand(member: Any) -> Demand:
            return self._demand(self.job(member.name, member.wildcards), 1, is_queued=True)

        graph = self.plan.graph
        if names := {name for job in graph.of("train") if (name := group_of(job, graph))}:
            install_groups(self._workflow, names, self._site, self._attempts_at, demand)
            self._groups_jobs = True

    def group(self, job: Job) -> str | None:
        return group_of(job, self.plan.graph) if self._groups_jobs else None

    def _planned(self, scheduled: Any) -> Job | None:
        """What one of Snakemake's jobs stands for, unless a user added its rule."""
        return self.job(scheduled.name, scheduled.wildcards) if scheduled.name in OUTPUTS else None

    def _attempts_at(self, scheduled: Any) -> Attempts | None:
        if not (job := self._planned(scheduled)):
            return None
        if (record := job.outputs["record"]) not in self._attempts:
            self._attempts[record] = Attempts(job, self._gets_gpu(job), bool(self.group(job)))
        return self._attempts[record]

    def _gets_gpu(self, job: Job) -> bool:
        if not wants_gpu(job, self.plan.graph):
            return False
        return self._site.has_gpus if self._on_cluster else _has_local_gpu()

    def gpu_use(self, job: Job) -> str:
        if self._gets_gpu(job):
            return "required" if self.plan.config.chosen_scale == "paper" else "if_usable"
        # On a shared node, a GPU that the job can see is somebody else's.
        return "never" if self._on_cluster or group_of(job, self.plan.graph) else "if_usable"

    def _demand(self, job: Job, attempt: int, is_queued: bool) -> Demand:
        # An estimate follows the files on disk, which only in a dry run stay as they are.
        key = job.outputs["record"], is_queued
        if not (self._workflow.dryrun and key in self._estimates):
            self._estimates[key] = estimate(job, self.plan.graph, self._gets_gpu(job), is_queued)
        demand = self._estimates[key]
        if chosen := self.plan.config.resources.get(job.step):
            demand = replace(demand, **chosen.model_dump(exclude_none=True))
        attempts = self._attempts.get(job.outputs["record"])
        return replace(
            demand,
            mem_mb=demand.mem_mb * 2 ** (attempts.setbacks if attempts else attempt - 1),
            runtime=demand.runtime * 2 ** (attempt - 1),
        )

    def resources(self, job: Job, attempt: int, is_local: bool) -> Mapping[str, str | int | None]:
        is_queued = self._on_cluster and not is_local
        demand = self._demand(job, attempt, is_queued)
        if is_queued:
            return self._site.resources(demand)
        # profiles/default caps how many runs share the GPU.
        return {"threads": demand.threads, "mem_mb": demand.mem_mb, "local_gpu_jobs": int(demand.gpu)}

    @property
    def _uses_conda(self) -> bool:
        return DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method

    @cached_property
    def python(self) -> str:
        if not self._uses_conda:
            return shlex.quote(sys.executable)
        # The conda environment gets this package through a link, since its folder may hold other libraries.
        link = Path(PRIVATE, "python_path", PACKAGE.name)
        if link.resolve() != PACKAGE.resolve():
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE)
        return f"env PYTHONPATH={link.parent} PYTHONNOUSERSITE=1 python"
