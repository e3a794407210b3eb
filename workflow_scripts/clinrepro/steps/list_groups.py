"""Write the map from a source's codes to its conditions."""

import importlib

from clinrepro.errors import UserError
from clinrepro.groups.code_map import CodeMap
from clinrepro.jobs import Job, Json


def list_groups(job: Job) -> Json:
    code_map: CodeMap = importlib.import_module(f"clinrepro.groups.{job.settings['kind']}").build(job)
    if "path" in job.files and job.settings.get("content") not in (None, code_map.digest()):
        raise UserError(f"{job.files['path']} changed after this job was planned. Start the workflow again.")
    code_map.save(job.output("groups"))
    return {
        "groups": len(code_map.chapters),
        "codes": len(code_map.codes),
        "prefixes": len(code_map.prefixes),
    }
