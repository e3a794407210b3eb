"""Sends a server the runs that were replaced before it got them, which only the database still holds."""

from clinrepro.tracking.database import folder_of
from clinrepro.tracking.entries import Entry
from clinrepro.tracking.store import Store


def send_superseded(database: Store, server: Store) -> None:
    client = database.client
    for experiment in client.search_experiments():
        wanted = "tags.current = 'false' AND attributes.status = 'FINISHED'"
        for run in client.search_runs([experiment.experiment_id], wanted, max_results=50_000):
            tags, run_id = run.data.tags, run.info.run_id
            entry = Entry(
                experiment=experiment.name,
                description=experiment.tags.get("mlflow.note.content", ""),
                name=tags["slot"],
                work=tags["work"],
                key=tags["key"],
                started_ms=int(tags["started_ms"]),
                ended_ms=run.info.end_time,
                tags={name: value for name, value in tags.items() if name != "mlflow.runName"},
                params=run.data.params,
            )
            if not server.has(entry):
                entry.metrics.extend(
                    point for key in run.data.metrics for point in client.get_metric_history(run_id, key)
                )
                entry.files.extend(sorted(folder_of(run).glob("*.*")))
                server.put(entry)
