"""The site settings of slurm/config.yaml."""

import difflib
import shlex
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PositiveFloat, field_validator

from clinrepro.errors import UserError
from clinrepro.settings import Settings, parse, unknown

PROFILE = "slurm/config.yaml"
Word = Annotated[str, Field(pattern=r"^[\w.,+@:/-]+$")]


class SiteSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    slurm_account: Word | None = None
    slurm_partition: Word | None = None
    gpu_partition: Word | None = None
    gpu_type: Word | None = None
    gpus: Annotated[int, Field(ge=0, le=1)] = 1
    max_hours: PositiveFloat = 12
    slurm_extra: str | None = None

    @field_validator("slurm_extra")
    @classmethod
    def check_quotes(cls, options: str | None) -> str | None:
        """They go through a shell, to which they must stay plain words."""
        return options and shlex.join(shlex.split(options))


def take_settings(defaults: Any) -> tuple[SiteSettings, dict[str, str]]:
    """Take ours out of Snakemake's default resources, and give the rest too.

    Snakemake would run each as Python, which ruins a partition named `all` or an account named 2024-11.
    """
    values = {name: str(value.raw).strip() for name, value in (defaults or {}).items()}
    values = {
        name: text[1:-1] if text[:1] + text[-1:] in ("''", '""') else text for name, text in values.items()
    }
    values = {name: text for name, text in values.items() if text not in ("", "None")}
    known = SiteSettings.model_fields
    for name in values.keys() - known:
        if name in ("cluster", "clusters", "slurm_cluster"):
            raise UserError(f"{PROFILE}: choose the cluster with `export SLURM_CLUSTERS=...`, not `{name}`.")
        if name in ("gpu", "gres", "gpu_model"):
            raise UserError(f"{PROFILE}: `{name}` would give every job a GPU. Neural runs ask for their own.")
        if name in ("account", "partition") or difflib.get_close_matches(name, known, cutoff=0.8):
            raise UserError(f"{PROFILE}: {unknown('setting', name, known)}")
    for name in known.keys() & (defaults or {}).keys():
        defaults[name] = None
    ours = {name: values.pop(name) for name in known if name in values}
    return parse(SiteSettings, ours, f"{PROFILE}: default-resources"), values
