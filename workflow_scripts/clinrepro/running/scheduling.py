"""Snakemake's greedy choice of jobs, made without weighing every waiting job each time that one ends."""

import sys
from collections.abc import Collection
from typing import Any

from snakemake.scheduling import greedy
from snakemake.scheduling.job_scheduler import JobScheduler


class Scheduler(JobScheduler):  # type: ignore[misc]
    """Snakemake's own asks the disk for the size of each waiting job's inputs, in every round."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._rewards: dict[Any, Any] = {}
        self._queue: list[Any] = []  # the best first

    def job_selector(self, jobs: Collection[Any]) -> Any:
        if self.job_rate_limiter or not isinstance(self._scheduler, greedy.Scheduler):
            return super().job_selector(jobs)
        ready = set(jobs)
        new, chosen = ready.difference(self._queue), []
        self.workflow.async_run(self.update_input_sizes(new))
        for job in new:
            self.validate_job(job)
            self._rewards[job] = self._scheduler.job_reward(job, self._input_sizes)
        self._queue = [job for job in self._queue if job in ready]
        if new:
            self._queue = sorted([*self._queue, *new], key=self._rewards.__getitem__, reverse=True)
        with self._lock:
            for job in self._queue:
                if not (self.resources["_cores"] and self.resources["_nodes"]):
                    break
                if all(job.scheduler_resources.get(name, 0) <= free for name, free in self.resources.items()):
                    self.update_available_resources([job])
                    chosen.append(job)
        return chosen


def install_scheduler(settings: Any) -> None:
    # No run reaches the default rate limit, and under a limit each job that ends adds a timer.
    if (limit := settings.max_jobs_per_timespan) and limit.max_jobs / limit.timespan >= 100:
        settings.max_jobs_per_timespan = None
    vars(sys.modules["snakemake.workflow"]).update(JobScheduler=Scheduler)
