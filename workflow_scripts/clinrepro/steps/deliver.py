"""Send every run and table to the lab's MLflow server. If it is down, the workflow's next call does."""

from clinrepro.jobs import Job, Json
from clinrepro.tracking.database import open_database
from clinrepro.tracking.folders import Importer
from clinrepro.tracking.server import Undelivered, open_server
from clinrepro.tracking.superseded import send_superseded


def deliver(job: Job) -> Json:
    try:
        with open_server(job.settings["uri"], job.settings["prefix"]) as server:
            with open_database() as database:
                send_superseded(database, server)
            Importer().run(server)
    except Undelivered as error:
        return {"try_again": str(error)}
    return {}
