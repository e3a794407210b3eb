# clinrepro: source -> cohort and split -> dataset -> train -> score -> track -> table.
#
# Targets: all, extract, prepare, and each table's name. The logic is in workflow_scripts/clinrepro, and
# each rule's files are listed in its planning/layout.py.

import gc
import sys
from pathlib import Path

from clinrepro.config.files import check_files
from clinrepro.errors import plain_errors
from clinrepro.planning.plan import Plan
from clinrepro.running import messages
from clinrepro.running.call import Call
from clinrepro.running.rule import every_step
from clinrepro.settings import NAME_PATTERN

gc.set_threshold(100_000)  # a graph of thousands of jobs is all lasting objects

DEFAULT_CONFIG = Path("config/config.yaml")
ENVIRONMENT = str(Path(workflow.basedir, "envs", "conda.yaml"))  # only under `--sdm conda`

# A --configfile stands alone. Merged with the default one, it would inherit that file's sources.
if not workflow.overwrite_configfiles and DEFAULT_CONFIG.exists():
    with plain_errors():
        check_files([DEFAULT_CONFIG])

    configfile: str(DEFAULT_CONFIG)


with plain_errors():
    check_files(workflow.overwrite_configfiles or [])
    plan = Plan(config)
    call = Call(plan, workflow)
steps = every_step(call)
if workflow.is_main_process:
    print(messages.opening(plan), file=sys.stderr)


wildcard_constraints:
    source=NAME_PATTERN,
    part=NAME_PATTERN,
    lists=NAME_PATTERN,
    cohort=NAME_PATTERN,
    cleaner=NAME_PATTERN,
    vocabulary=NAME_PATTERN,
    embedding=NAME_PATTERN,
    encoder=NAME_PATTERN,
    text=NAME_PATTERN,
    tokens=NAME_PATTERN,
    dataset=NAME_PATTERN,
    model=NAME_PATTERN,
    table=NAME_PATTERN,
    texts="synonyms|descriptions",
    audience="private|shareable",
    min_visits=r"\d+",
    shard=r"\d+",
    seed=r"\d+",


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
include: "rules/visits.smk"
include: "rules/nested.smk"
include: "rules/stays.smk"
include: "rules/language.smk"
include: "rules/runs.smk"
include: "rules/tables.smk"
include: "rules/figures.smk"


onsuccess:
    print(messages.closing(plan), file=sys.stderr)


onerror:
    print(messages.after_failure(plan, call.failed_jobs()), file=sys.stderr)
