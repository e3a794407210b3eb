"""Import a table's scored runs into MLflow, and note their exact run ids."""

from clinrepro.jobs import Job, Json
from clinrepro.tracking.database import open_database
from clinrepro.tracking.entries import run_entry


def track(job: Job) -> Json:
    scores = {role: job.need(role) for role in job.needs}
    with open_database() as store:
        return {role: store.put(run_entry(scored.need("run"), scored)) for role, scored in scores.items()}
