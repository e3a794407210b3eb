# From the config to `steps`, which gives every other rule its files, resources and command.

import sys

from clinrepro.config.files import check_files
from clinrepro.errors import plain_errors
from clinrepro.planning.plan import Plan
from clinrepro.running import messages
from clinrepro.running.call import Call
from clinrepro.running.planned_rule import PlannedRule

DEFAULT_CONFIG = Path("config/config.yaml")

# A --configfile stands alone. Merged with the default one, it would inherit that file's sources.
if not workflow.overwrite_configfiles and DEFAULT_CONFIG.exists():
    with plain_errors():
        check_files([DEFAULT_CONFIG])

    configfile: str(DEFAULT_CONFIG)


with plain_errors():
    check_files(workflow.overwrite_configfiles or [])
    plan = Plan(config)
    call = Call(plan, workflow)
steps = every_step(lambda step: PlannedRule(call, step))
if workflow.is_main_process:
    print(messages.opening(plan), file=sys.stderr)


onsuccess:
    print(messages.closing(plan), file=sys.stderr)


onerror:
    print(messages.after_failure(plan, call.failed_jobs()), file=sys.stderr)
