# clinrepro: source -> cohort and split -> dataset -> train -> score -> track -> table.
#
# Targets: all, extract, prepare, and each table's name. The logic is in workflow_scripts/clinrepro, and
# each rule's files are listed in its planning/layout.py.

import os
from pathlib import Path

from clinrepro.cluster import tickets
from clinrepro.running.rule import every_step
from clinrepro.settings import NAME_PATTERN

ENVIRONMENT = str(Path(workflow.basedir, "envs", "conda.yaml"))  # only under `--sdm conda`


wildcard_constraints:
    source=NAME_PATTERN,
    part=NAME_PATTERN,
    cohort=NAME_PATTERN,
    cleaner=NAME_PATTERN,
    vocabulary=NAME_PATTERN,
    embedding=NAME_PATTERN,
    dataset=NAME_PATTERN,
    model=NAME_PATTERN,
    table=NAME_PATTERN,
    seed=r"\d+",


if workflow.remote_exec and tickets.VARIABLE in os.environ:
    steps = every_step(tickets.TicketRule)  # a queued job runs as it was planned

else:

    include: "rules/plan.smk"

    rule all:
        """Every table."""
        input:
            call.target("all"),
        localrule: True
        message:
            "Done"

    include: "rules/targets.smk"


include: "rules/sources.smk"
include: "rules/text.smk"
include: "rules/runs.smk"
include: "rules/tables.smk"
