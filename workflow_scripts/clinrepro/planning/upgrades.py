"""Stops a change of the package's code from silently discarding hours of training.

Keeping runs pins the code digests and settings of those runs, and of the jobs behind them, to the ones
on record. A pin lapses when its job's settings or code change again.
"""

from collections.abc import Callable
from pathlib import Path

from clinrepro.errors import UserError
from clinrepro.jobs import Job, read_json, write_json
from clinrepro.planning.graph import Graph, Pins, last_run
from clinrepro.planning.layout import PRIVATE

COSTLY_SECONDS = 3600  # in all
KEPT = Path(PRIVATE, "kept_code.json")


def _progress(job: Job) -> Job | None:
    return (
        Job.load(job.progress_file) if job.checkpoint_file.exists() and job.progress_file.exists() else None
    )


def _threatened(graph: Graph, record: Callable[[Job], Job | None] = last_run) -> list[tuple[Job, float]]:
    """Runs that only a change of code would retrain, with the seconds that they took."""
    runs = ((job, record(job)) for job in graph.of("train"))
    return [
        (job, last.usage["seconds"])
        for job, last in runs
        if last and last.recipe == job.recipe and last.fingerprint != job.fingerprint
    ]


def _listing(runs: list[tuple[Job, float]]) -> str:
    return "\n".join(f"  {job.output('record').parent}  ({seconds / 3600:.1f} h)" for job, seconds in runs)


def guarded(build: Callable[[Pins], Graph], choice: str) -> Graph:
    """Build the graph under the user's `code_change` choice."""
    if choice == "retrain":
        KEPT.unlink(missing_ok=True)
        return build({})
    pins = read_json(KEPT) if KEPT.exists() else {}
    graph = build(pins)
    runs, unfinished = _threatened(graph), _threatened(graph, _progress)
    if choice == "keep" and runs:
        for run, _ in runs:
            for job in graph.lineage(run):
                if (
                    (last := last_run(job))
                    and last.recipe == job.recipe
                    and (last.code, last.settings) != (job.code, job.settings)
                ):
                    pins[graph.pin_keys[job.outputs["record"]]] = last.code, last.settings
        graph = build(pins)
        if lost := _threatened(graph):
            raise UserError(
                f"these runs cannot be kept, as their inputs were rebuilt or deleted:\n{_listing(lost)}\n"
                "Add `--config code_change=retrain`, or go back to the earlier version."
            )
        write_json(KEPT, pins)
    elif choice == "stop" and sum(seconds for _, seconds in runs + unfinished) > COSTLY_SECONDS:
        groups = {
            "finished runs": runs,
            "unfinished runs, which only the earlier code can resume": unfinished,
        }
        raise UserError(
            "".join(
                f"clinrepro's code has changed under these {kind}:\n{_listing(group)}\n"
                for kind, group in groups.items()
                if group
            )
            + "Repeat your command with one of:\n"
            "  --config code_change=keep      keep the finished ones; their tables will say so\n"
            "  --config code_change=retrain   train them again with today's code"
        )
    return graph


def is_kept(graph: Graph, run: Job) -> bool:
    return any(graph.pin_keys[job.outputs["record"]] in graph.pins for job in graph.lineage(run))
