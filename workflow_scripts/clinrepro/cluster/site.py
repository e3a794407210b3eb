"""The site settings of slurm/config.yaml, and what the cluster allows under them."""

import difflib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PositiveFloat

from clinrepro.cluster import slurm
from clinrepro.errors import UserError
from clinrepro.planning.demands import Demand
from clinrepro.settings import Settings, parse, unknown

PROFILE = "slurm/config.yaml"
WARNING_SECONDS = 120  # before the time limit, since at the limit a job has only the site's KillWait
SHORTER_MINUTES = (480, 240, 120, 60, 30, 15)
Word = Annotated[str, Field(pattern=r"^[\w.,+@:/-]+$")]


class SiteSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    slurm_account: Word | None = None
    slurm_partition: Word | None = None
    gpu_partition: Word | None = None
    gpu_type: Word | None = None
    gpus: Annotated[int, Field(ge=0, le=1)] = 1
    max_hours: PositiveFloat = 12
    slurm_extra: str | None = None


def take_settings(defaults: Any) -> tuple[SiteSettings, dict[str, str]]:
    """Take ours out of Snakemake's default resources, and give the rest too.

    Snakemake would run each as Python, which ruins a partition named `all` or an account named 2024-11.
    """
    values = {name: str(value.raw).strip() for name, value in (defaults or {}).items()}
    values = {
        name: text[1:-1] if text[:1] + text[-1:] in ("''", '""') else text for name, text in values.items()
    }
    values = {name: text for name, text in values.items() if text not in ("", "None")}
    known = SiteSettings.model_fields
    for name in values.keys() - known:
        if name in ("cluster", "clusters", "slurm_cluster"):
            raise UserError(f"{PROFILE}: choose the cluster with `export SLURM_CLUSTERS=...`, not `{name}`.")
        if name in ("gpu", "gres", "gpu_model"):
            raise UserError(f"{PROFILE}: `{name}` would give every job a GPU. Neural runs ask for their own.")
        if name in ("account", "partition") or difflib.get_close_matches(name, known, cutoff=0.8):
            raise UserError(f"{PROFILE}: {unknown('setting', name, known)}")
    for name in known.keys() & (defaults or {}).keys():
        defaults[name] = None
    ours = {name: values.pop(name) for name in known if name in values}
    return parse(SiteSettings, ours, f"{PROFILE}: default-resources"), values


@dataclass(frozen=True)
class Queue:
    """Where one kind of job goes, and the most that it may ask for there."""

    partition: str | None
    minutes: int
    mem_mb: int | None = 2**31  # None where a job may not ask for memory
    threads: int = 2**31


class Site:
    def __init__(self, settings: SiteSettings, other_defaults: Mapping[str, str]) -> None:
        self._other_defaults = other_defaults
        self.settings, self.has_gpus = settings, bool(settings.gpus)
        self._minutes = max(round(60 * settings.max_hours), 1)
        partition = settings.slurm_partition or os.environ.get("SBATCH_PARTITION")
        self._cpu = Queue(partition, self._minutes)
        self._gpu = Queue(settings.gpu_partition or partition, self._minutes)

    def _gpu_request(self) -> tuple[str | None, list[str]]:
        """As the `gres` resource, or as sbatch's options for a type's name that the plugin would refuse."""
        kind = self.settings.gpu_type
        if kind and not re.fullmatch(r"[\w.]+", kind):
            return None, [f"--gpus-per-node={kind}:1"]
        return f"gpu:{kind}:1" if kind else "gpu:1", []

    def resources(self, demand: Demand) -> dict[str, str | int | None]:
        queue = self._gpu if demand.gpu else self._cpu
        gres, options = self._gpu_request() if demand.gpu else (None, [])
        runtime = min(demand.runtime, queue.minutes)
        if runtime * 60 >= 5 * WARNING_SECONDS:
            options.append(f"--signal=B:TERM@{WARNING_SECONDS}")
        return {
            "threads": min(demand.threads, queue.threads),
            "mem_mb": queue.mem_mb and min(demand.mem_mb, queue.mem_mb),
            "runtime": runtime,
            "gres": gres,
            "slurm_account": self.settings.slurm_account,
            "slurm_partition": queue.partition,
            "slurm_extra": " ".join(filter(None, [*options, self.settings.slurm_extra])) or None,
        }

    def shorten(self, gpu: bool, refused_minutes: int) -> int | None:
        """Slurm takes a job over an account's time limit, and never starts it. Gives what to ask for now."""
        queue = self._gpu if gpu else self._cpu
        if not (shorter := [minutes for minutes in SHORTER_MINUTES if minutes < refused_minutes]):
            return None
        queue = replace(queue, minutes=min(queue.minutes, shorter[0]))
        self._cpu, self._gpu = (self._cpu, queue) if gpu else (queue, self._gpu)
        return queue.minutes

    def _try(
        self, partition: str | None, nodes: Sequence[slurm.Nodes], options: Sequence[str]
    ) -> Queue | str:
        """The queue, or Slurm's refusal. Some sites refuse a long job, or any request for memory."""
        own = [kind for kind in nodes if kind.partition in (partition or "").split(",")]
        own = own if partition else [kind for kind in nodes if kind.is_default]
        longest = min([self._minutes, *(kind.max_minutes for kind in own if kind.max_minutes)])
        mem_mb = max((kind.mem_mb for kind in own), default=Queue.mem_mb or 0) * 9 // 10
        threads = max((kind.cpus for kind in own), default=Queue.threads)
        options = [*options, *([f"--partition={partition}"] if partition else [])]
        is_down = bool(own) and not any(kind.is_up for kind in own)  # as in maintenance, when jobs just wait
        for memory in (["--mem=2000"], []):
            for minutes in [longest, *(minutes for minutes in SHORTER_MINUTES if minutes < longest)]:
                reason = slurm.refusal([*options, *memory, f"--time={minutes}"])
                if not reason or (is_down and slurm.NO_SUCH_NODE in reason):
                    return Queue(partition, minutes, mem_mb if memory else None, threads)
        return str(reason)

    def survey(self, plugin_settings: Any, needs_gpus: bool, may_do_without: bool) -> list[str]:
        """Ask Slurm what it would take, before anything is queued. Gives what the user should be told."""
        nodes, settings = slurm.nodes(), self.settings
        chosen = {
            "account": settings.slurm_account,
            "qos": plugin_settings.qos or self._other_defaults.get("qos"),
            "constraint": self._other_defaults.get("constraint"),
            "reservation": plugin_settings.reservation,
        }
        options = [f"--{name}={value}" for name, value in chosen.items() if value]
        options += shlex.split(settings.slurm_extra or "")
        queue = self._try(self._cpu.partition, nodes, options)
        if isinstance(queue, str):
            names = ", ".join(dict.fromkeys(kind.partition for kind in nodes))
            raise UserError(
                f"Slurm refuses a CPU job ({queue}). Set `slurm_account` and `slurm_partition` in {PROFILE}. "
                f"Partitions: {names}."
            )
        self._cpu = queue
        if not (needs_gpus and self.has_gpus):
            return []

        gres, extra = self._gpu_request()
        options += [f"--gres={gres}"] if gres else extra
        with_gpus = [kind for kind in nodes if "gpu" in kind.gres]
        wanted = f"gpu:{settings.gpu_type}:" if settings.gpu_type else "gpu"
        suited = [kind for kind in with_gpus if wanted in kind.gres]
        queue = self._try(self._gpu.partition, suited, options)
        if isinstance(queue, Queue):
            self._gpu = queue
            return []
        if not with_gpus and may_do_without and not (settings.gpu_partition or settings.gpu_type):
            self.has_gpus = False
            return ["This cluster has no GPUs, so the demo trains on CPUs."]
        candidates = {kind.partition for kind in suited if not settings.gpu_partition}
        others = [self._try(name, suited, options) for name in candidates]
        if len(usable := [other for other in others if isinstance(other, Queue)]) == 1:
            self._gpu = usable[0]
            return [f"GPU jobs go to partition {self._gpu.partition}, the only one that takes them."]
        offers = "; ".join(dict.fromkeys(f"{kind.partition} has {kind.gres}" for kind in with_gpus))
        raise UserError(
            f"Slurm refuses a GPU job ({queue}). In {PROFILE}, "
            + (
                f"set `gpu_partition` and check `gpu_type`: {offers}."
                if offers
                else "set `gpus: 0`: there are none."
            )
        )
