"""Brings an MLflow store up to date with an entry. Repeating that, or being killed in it, doubles nothing."""

from collections import defaultdict
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType

from clinrepro.tracking.entries import Entry


def _is_active(run: Run) -> bool:
    return bool(run.info.lifecycle_stage == "active")


class Store:
    """For one turn at writing, as it remembers what it finds. `project` tells our runs from others'."""

    def __init__(
        self, uri: str, *, artifacts: Path | None = None, project: str | None = None, prefix: str = ""
    ) -> None:
        self.client = MlflowClient(uri)
        self._artifacts, self._prefix = artifacts, prefix
        self._own = {"project": project} if project else {}
        self._experiments: dict[str, tuple[Experiment, dict[str, list[Run]]]] = {}
        self._written: set[tuple[str, str]] = set()  # names whose runs must be read again

    def _experiment(self, entry: Entry) -> tuple[Experiment, dict[str, list[Run]]]:
        """With our runs in it, by name."""
        name = self._prefix + entry.experiment
        if name not in self._experiments:
            if not (experiment := self.client.get_experiment_by_name(name)):
                location = (self._artifacts / name).as_uri() if self._artifacts else None
                tags = {
                    "mlflow.note.content": entry.description,
                    "mlflow.experimentKind": "custom_model_development",
                }
                experiment = self.client.get_experiment(self.client.create_experiment(name, location, tags))
            ours = " AND ".join(f"tags.{tag} = '{value}'" for tag, value in self._own.items())
            runs, page = defaultdict[str, list[Run]](list), None
            while page is None or page.token:
                page = self.client.search_runs(
                    [experiment.experiment_id], ours, ViewType.ALL, page_token=page.token if page else None
                )
                for run in page:
                    runs[run.data.tags.get("slot", "")].append(run)
            self._experiments[name] = experiment, runs
        return self._experiments[name]

    def _still_to_log(self, run: Run, entry: Entry) -> list[Metric] | None:
        """None where the run holds other values, as when epochs were repeated on another kind of GPU."""
        logged = {
            (metric.key, metric.step): metric.value
            for key in run.data.metrics
            for metric in self.client.get_metric_history(run.info.run_id, key)
        }
        wanted = {(metric.key, metric.step): metric.value for metric in entry.metrics}
        # Until it is finished, a run that was set back to a checkpoint may yet repeat what is logged.
        if any(wanted.get(place, None if entry.key else value) != value for place, value in logged.items()):
            return None
        return [metric for metric in entry.metrics if (metric.key, metric.step) not in logged]

    def _mark(self, run: Run, name: str, is_current: bool) -> None:
        if _is_active(run) and run.data.tags["current"] != str(is_current).lower():
            status = "KILLED" if run.info.status == "RUNNING" and not is_current else None
            self.client.update_run(run.info.run_id, status, name if is_current else f"{name} (superseded)")
            self.client.set_tag(run.info.run_id, "current", str(is_current).lower())

    def _finished_twin(self, runs: list[Run], entry: Entry) -> Run | None:
        """A run that the user has deleted counts, and stays deleted."""
        tag, value = ("key", entry.key) if entry.key else ("started_ms", str(entry.started_ms))
        twins = (run for run in runs if run.info.status == "FINISHED" and run.data.tags[tag] == value)
        return next((run for run in twins if run.data.tags["work"] == entry.work), None)

    def _write(self, experiment: Experiment, runs: list[Run], entry: Entry) -> Run:
        run, metrics = None, entry.metrics
        for old in list(filter(_is_active, runs)):
            if old.info.status != "FINISHED" and old.data.tags["work"] == entry.work:
                runs.remove(old)
                if not run and (missing := self._still_to_log(old, entry)) is not None:
                    run, metrics = old, missing
                else:
                    self.client.delete_run(old.info.run_id)
        tags = entry.tags | self._own | {"slot": entry.name, "work": entry.work, "current": "true"}
        tags |= {"key": entry.key or "", "started_ms": str(entry.started_ms)}
        if not run:
            run = self.client.create_run(experiment.experiment_id, entry.started_ms, tags, entry.name)
        run_id = run.info.run_id
        self.client.log_batch(
            run_id,
            metrics,
            [Param(*pair) for pair in entry.params.items() if pair[0] not in run.data.params],
            [RunTag(name, value) for name, value in tags.items() if run.data.tags.get(name) != value],
            synchronous=True,
        )
        for path in entry.files:
            self.client.log_artifact(run_id, str(path))
        if entry.key:  # last, so that a finished run is a whole one
            self.client.set_terminated(run_id, end_time=entry.ended_ms)
        elif run.info.status != entry.status:
            self.client.update_run(run_id, entry.status)
        return run

    def _runs_named(self, entry: Entry) -> tuple[Experiment, list[Run]]:
        experiment, runs = self._experiment(entry)
        if (entry.experiment, entry.name) in self._written:
            runs[entry.name] = [self.client.get_run(run.info.run_id) for run in runs[entry.name]]
        return experiment, runs[entry.name]

    def has(self, entry: Entry) -> bool:
        return self._finished_twin(self._runs_named(entry)[1], entry) is not None

    def put(self, entry: Entry) -> str:
        """Give the id of the entry's run, which becomes the current one of its name."""
        experiment, runs = self._runs_named(entry)
        if not (current := self._finished_twin(runs, entry)):
            if experiment.lifecycle_stage != "active":
                self.client.restore_experiment(experiment.experiment_id)
                self._experiments.clear()
                experiment, runs = self._runs_named(entry)
            runs.append(current := self._write(experiment, runs, entry))
        for run in runs:
            self._mark(run, entry.name, run is current)
        self._written.add((entry.experiment, entry.name))
        return str(current.info.run_id)
