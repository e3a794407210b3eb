"""The site settings of slurm/config.yaml.

They lie among Snakemake's resources, whose values it runs as Python. That would ruin a partition named `all`
or an account named 2024-11, so they are taken as typed.
"""

import difflib
import re
import shlex
import sys
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, field_validator

from clinrepro.errors import UserError
from clinrepro.settings import Settings, parse, unknown

PROFILE = "slurm/config.yaml"
FOR_THE_PLUGIN = ("slurm_account", "slurm_partition", "qos", "constraint")
MINUTES = {"m": 1, "h": 60, "d": 1440}


class SiteSettings(Settings):
    slurm_account: str | None = None
    slurm_partition: str | None = None
    qos: str | None = None
    constraint: str | None = None
    gpu_account: str | None = None
    gpu_partition: str | None = None
    gpu_qos: str | None = None
    gpu_constraint: str | None = None
    gpu_type: str | None = None
    gpus: Annotated[int, Field(ge=0, le=1)] = 1
    max_runtime: int = 720  # minutes
    slurm_extra: str | None = None

    @field_validator("slurm_partition", "gpu_partition")
    @classmethod
    def join_names(cls, names: str | None) -> str | None:
        """From a list in any spelling, or with sinfo's star."""
        return names and ",".join(re.findall(r"[^\s,*\[\]'\"]+", names))

    @field_validator("gpu_type")
    @classmethod
    def drop_count(cls, kind: str | None) -> str | None:
        """From sinfo's gpu:TYPE:COUNT too."""
        if kind and not (found := re.fullmatch(r"(?:gpu:)?([\w.-]+)(?::\d+\S*)?", kind)):
            raise ValueError("expected one type, such as a100.")
        return kind and found and found[1]

    @field_validator("max_runtime", mode="before")
    @classmethod
    def read_minutes(cls, time: str) -> int:
        """A unit is needed, because YAML turns 12:00:00 into the number 43200."""
        if not (found := re.fullmatch(r"(\d*\.?\d+) *(m|min|minutes?|h|hours?|d|days?)", time.lower())):
            raise ValueError("expected a number and a unit, such as 90m, 12h or 2d.")
        return max(round(float(found[1]) * MINUTES[found[2][0]]), 1)

    @field_validator("slurm_extra")
    @classmethod
    def check_quotes(cls, options: str | None) -> str | None:
        """They go through a shell, to which they must stay plain words."""
        return options and shlex.join(shlex.split(options))


def _as_typed(resources: Any) -> dict[str, str]:
    values = {name: str(value.raw).strip() for name, value in resources.items()}
    values = {name: re.sub(r"^(['\"])(.*)\1$", r"\2", text) for name, text in values.items()}
    return {name: text for name, text in values.items() if text not in ("", "None")}


def _check_other(name: str, text: str) -> None:
    known = SiteSettings.model_fields
    if name in ("cluster", "clusters", "slurm_cluster"):
        raise UserError(f"{PROFILE}: choose the cluster with `export SLURM_CLUSTERS=...`, not `{name}`.")
    if name in ("gpu", "gres", "gpu_model"):
        raise UserError(f"{PROFILE}: `{name}` would give every job a GPU. Neural runs ask for their own.")
    if re.match("slurm_|gpu_|max_|account|partition", name) or difflib.get_close_matches(
        name, known, cutoff=0.8
    ):
        raise UserError(f"{PROFILE}: {unknown('setting', name.removeprefix('slurm_'), known)}")
    if name == "runtime" or (name == "mem" and "input.size_mb" not in text):  # the latter is Snakemake's own
        advice = "clinrepro's rules take theirs from the config's `resources`, or from their input's size"
        print(f"clinrepro: the default {name} of {PROFILE} is not used: {advice}.", file=sys.stderr)


def take_settings(defaults: Any, by_rule: Mapping[str, Any]) -> SiteSettings:
    """From Snakemake's default resources and its `set-resources`, both of which are mended in place."""
    known, values = SiteSettings.model_fields, _as_typed(defaults)
    for name in values.keys() - known:
        _check_other(name, values[name])
    for name in known.keys() & defaults.keys():
        defaults[name] = values.get(name) if name in ("qos", "constraint") else None  # for a user's own rules
    for resources in by_rule.values():
        for name, text in _as_typed(resources).items():
            if name in FOR_THE_PLUGIN:
                resources[name] = text
            elif name in known and name != "slurm_extra":
                raise UserError(
                    f"{PROFILE}: `{name}` belongs under `default-resources`, not `set-resources`."
                )
    return parse(SiteSettings, {name: values[name] for name in known if name in values}, PROFILE)
