"""Asks Slurm what it would take under the site settings, before anything is queued."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from snakemake_executor_plugin_slurm import ExecutorSettings
from snakemake_executor_plugin_slurm.validation import get_forbidden_slurm_options

from clinrepro.cluster import slurm
from clinrepro.cluster.settings import PROFILE
from clinrepro.cluster.site import NO_LIMIT, SHORTER_MINUTES, Queue, Site
from clinrepro.errors import UserError


def _refusal(options: Sequence[str], nodes: Sequence[slurm.Nodes]) -> str | None:
    """Unless the job would only have to wait, as in maintenance or behind the user's other jobs."""
    reason = slurm.refusal(options) or ""
    if re.search("AssocMaxSubmit|MaxSubmitJobPerUser", reason):
        return None if slurm.user_has_jobs() else reason
    if "node configuration is not available" in reason and nodes and not any(kind.is_up for kind in nodes):
        return None
    is_passing = re.search(
        f"down, drained or reserved|nodes are busy|temporarily|{slurm.SUBMIT_LIMIT}", reason
    )
    return None if is_passing else reason or None


def _try(queue: Queue, nodes: Sequence[slurm.Nodes], options: Sequence[str]) -> Queue | str:
    """The queue with its limits, or Slurm's refusal. Some sites refuse long jobs, or any `--mem`."""
    if queue.partition:
        nodes = [kind for kind in nodes if kind.partition in queue.partition.split(",")]
    else:
        nodes = [kind for kind in nodes if kind.is_default]
    chosen = {name: getattr(queue, name) for name in ("account", "partition", "qos", "constraint")}
    options = [*(f"--{name}={value}" for name, value in chosen.items() if value), *options]
    longest = min([queue.minutes, *(kind.max_minutes for kind in nodes if kind.max_minutes)])
    mem_mb = max((kind.mem_mb for kind in nodes), default=NO_LIMIT) * 9 // 10
    threads = max((kind.cpus for kind in nodes), default=NO_LIMIT)
    for memory in (["--mem=2000"], []):
        for minutes in [longest, *(minutes for minutes in SHORTER_MINUTES if minutes < longest)]:
            if not (reason := _refusal(asked := [*options, *memory, f"--time={minutes}"], nodes)):
                return replace(
                    queue, minutes=minutes, mem_mb=mem_mb if memory else None, threads=threads, accepted=asked
                )
    return str(reason)


def _survey_gpus(
    site: Site, nodes: Sequence[slurm.Nodes], options: list[str], may_do_without: bool
) -> str | None:
    settings, (gres, extra) = site.settings, site.gpu_request()
    options = options + ([f"--gres={gres}"] if gres else extra)
    with_gpus = [kind for kind in nodes if "gpu" in kind.gres]
    suited = [kind for kind in with_gpus if not settings.gpu_type or f"gpu:{settings.gpu_type}:" in kind.gres]
    if isinstance(refusal := _try(site.gpu, suited, options), Queue):
        site.gpu = refusal
        return None
    if not with_gpus and may_do_without and not (settings.gpu_partition or settings.gpu_type):
        site.has_gpus = False
        return "This cluster has no GPUs, so the demo trains on CPUs."
    candidates = {kind.partition for kind in suited if not settings.gpu_partition}
    others = [_try(replace(site.gpu, partition=name), suited, options) for name in candidates]
    if len(usable := [other for other in others if isinstance(other, Queue)]) == 1:
        site.gpu = usable[0]
        return f"GPU jobs go to partition {site.gpu.partition}, the only one that takes them."
    offers = "; ".join(dict.fromkeys(f"{kind.partition} has {kind.gres}" for kind in with_gpus))
    remedy = (
        f"set `gpu_partition` and check the other `gpu_` settings: {offers}"
        if offers
        else "set `gpus: 0`: there are none"
    )
    raise UserError(f"Slurm refuses a GPU job ({refusal}). In {PROFILE}, {remedy}.")


def survey(site: Site, plugin_settings: Any, needs_gpus: bool, may_do_without: bool) -> str | None:
    """Fill in the site's queues. Gives what the user should be told."""
    for pattern, meaning in get_forbidden_slurm_options().items():
        if re.search(pattern, site.settings.slurm_extra or ""):
            raise UserError(
                f"{PROFILE}: `slurm_extra` cannot set the {meaning}. docs/cluster.md says what does."
            )
    plugin_settings = plugin_settings or ExecutorSettings()  # a dry run has none
    nodes, chosen = slurm.nodes(), {"qos": plugin_settings.qos, "reservation": plugin_settings.reservation}
    options = [f"--{name}={value}" for name, value in chosen.items() if value]
    options += shlex.split(site.settings.slurm_extra or "")
    if isinstance(queue := _try(site.cpu, nodes, options), str):
        names = ", ".join(dict.fromkeys(kind.partition for kind in nodes))
        raise UserError(
            f"Slurm refuses a CPU job ({queue}). Check the site settings of {PROFILE}: account, partition, "
            f"qos, constraint and `slurm_extra`. Partitions: {names}."
        )
    site.cpu = queue
    news = _survey_gpus(site, nodes, options, may_do_without) if needs_gpus and site.has_gpus else None
    for queue in (site.cpu, site.gpu):  # since sbatch heeds only its last --exclude
        queue.excluded = set(
            filter(None, (plugin_settings.exclude_failed_nodes or "").replace(" ", "").split(","))
        )
    return news
