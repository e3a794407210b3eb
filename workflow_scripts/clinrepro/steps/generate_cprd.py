"""Write the generated primary-care extract that stands in when the config names no source."""

from clinrepro.jobs import Job, Json
from clinrepro.synthetic.cprd import write_extract
from clinrepro.synthetic.options import Extract


def generate_cprd(job: Job) -> Json:
    write_extract(Extract.model_validate(job.settings), job.output("record").parent)
    return {}
