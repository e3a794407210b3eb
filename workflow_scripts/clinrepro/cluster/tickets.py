"""Hands a queued job what was planned for it.

The Slurm plugin reads the Snakefile twice more on the compute node, perhaps days later. With a ticket it
plans nothing there, so the config can be edited meanwhile.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clinrepro.jobs import Json, read_json, write_json
from clinrepro.planning.layout import log_of
from clinrepro.running.rule import Rule

VARIABLE = "CLINREPRO_TICKETS"  # the folder


def _path(step: str, wildcards: Mapping[str, str]) -> Path:
    name = Path(log_of(step).format_map(dict(wildcards.items()))).stem
    return Path(os.environ[VARIABLE], f"{name}.json")


def issue(job: Any) -> None:
    """For one of Snakemake's jobs."""
    ticket = {"inputs": list(map(str, job.input)), "threads": job.threads, **dict(job.params.items())}
    write_json(_path(job.rule.name, job.wildcards), ticket)


class TicketRule(Rule):
    def value(self, name: str, wildcards: Mapping[str, str], attempt: int = 1) -> Any:
        ticket: Json = read_json(_path(self.step, wildcards))
        return ticket.get(name)
