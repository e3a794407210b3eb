"""Apply the cohort's rules, fix the split, and only then list the conditions that training patients have."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from safetensors.numpy import save_file

from clinrepro.cohorts.overlap import SPLITS
from clinrepro.cohorts.splitter import patient_keys, split_keys
from clinrepro.errors import UserError
from clinrepro.groups.code_map import CodeMap
from clinrepro.jobs import Job, Json, read_json, write_json
from clinrepro.visits.histories import Histories
from clinrepro.visits.register import NO_SPLIT, Register


def _needs(job: Job, kind: str) -> list[Job]:
    return [job.need(role) for role in job.needs if role.startswith(f"{kind}/")]


def _diagnoses(job: Job) -> Json:
    """What became of the source's diagnoses."""
    totals = {name: Counter[str]() for name in ("events", "mapped", "left_out")}
    for piece in _needs(job, "piece"):
        for name, total in totals.items():
            total.update(piece.results[name])
    events, mapped = totals["events"].total(), totals["mapped"].total()
    if not mapped or mapped < job.setup["min_mapped"] * events:
        raise UserError(
            f"only {mapped:,} of the source's {events:,} diagnoses ({', '.join(totals['events'])}) fall in a "
            "group. Check its `groups` and its code system. If that is as you meant, lower its `min_mapped`."
        )
    return {name: dict(sorted(total.items())) for name, total in totals.items()}


def _split(keys: NDArray[np.uint64], own: NDArray[np.int8], shares: Json) -> tuple[NDArray[np.int8], str]:
    if (own == NO_SPLIT).all():
        return split_keys(keys, shares), "fresh"
    if (own == SPLITS.index("dev")).any():
        return own, "own"
    in_train = own == SPLITS.index("train")
    own[in_train] = split_keys(keys[in_train], {"dev": shares["dev"]})
    return own, "own_without_dev"


def _describe(job: Job, names: list[str]) -> Json:
    """A code that is its own group is shown with its title, where the source has one."""
    code_map, titles = CodeMap.load(job.need("groups").output("groups")), dict[str, str]()
    for part in _needs(job, "names") if code_map.is_identity else ():
        titles |= dict(zip(*pq.ParquetFile(part.output("table")).read().to_pydict().values(), strict=True))
    codes = [name.partition("//")[2] if code_map.is_identity else name for name in names]
    shown = [
        f"{titles[name]} ({code})" if titles.get(name) else code
        for name, code in zip(names, codes, strict=True)
    ]
    uses = Counter(shown)  # one string can be a code in two systems
    return {
        "names": names,
        "titles": [title if uses[title] == 1 else name for name, title in zip(names, shown, strict=True)],
        "chapters": list(map(code_map.chapter_of, names)),
    }


def select_patients(job: Job) -> Json:
    settings, listed, shards = job.settings, job.need("patients"), _needs(job, "shard")
    diagnoses, register = _diagnoses(job), Register.load(listed.output("register"))
    everyone = Histories.join([Histories.load(shard.output("histories"), "all") for shard in shards])

    left_out, is_kept = dict(listed.results["left_out"]), register.is_eligible
    for reason, is_unwanted in {
        "in no split": (register.split == NO_SPLIT) & (register.split != NO_SPLIT).any(),
        "with no grouped diagnosis": everyone.visit_counts == 0,
        f"with fewer than {settings['min_visits']} visits": everyone.visit_counts < settings["min_visits"],
    }.items():
        left_out[reason] = int((is_kept & is_unwanted).sum())
        is_kept = is_kept & ~is_unwanted
    rows = np.flatnonzero(is_kept)
    if len(rows) < len(SPLITS):
        counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
        events = "; ".join(f"{count:,} {reason}" for reason, count in diagnoses["left_out"].items() if count)
        has_short = (
            left_out[f"with fewer than {settings['min_visits']} visits"] and settings["min_visits"] > 2
        )
        raise UserError(
            f"{len(rows)} of {len(is_kept):,} patients are too few to split. Left out: {counts or 'none'}. "
            f"Diagnoses left out: {events or 'none'}."
            + " The table's `min_visits` can be as low as 2."
            * bool(has_short)
        )
    keys = patient_keys(register.ids[rows].tolist(), settings["seed"])
    split, method = _split(keys, register.split[rows], settings["shares"])
    members = {name: split == index for index, name in enumerate(SPLITS)}
    for name in (name for name, is_member in members.items() if not is_member.any()):
        raise UserError(
            f"the source's own split leaves no {name} patient with {settings['min_visits']} visits."
        )
    histories = {name: everyone.take(rows[is_member]) for name, is_member in members.items()}
    del everyone

    # Conditions that no training patient has come last. They count against a model and do not shape it.
    names = read_json(shards[0].output("conditions"))
    is_met = {name: np.bincount(own.conditions, minlength=len(names)) > 0 for name, own in histories.items()}
    known = np.flatnonzero(is_met["train"])
    order = np.append(known, np.flatnonzero((is_met["dev"] | is_met["test"]) & ~is_met["train"]))
    number = np.zeros(len(names), np.int32)
    number[order] = np.arange(len(order))
    arrays: Json = {}
    for name, own in histories.items():
        arrays |= replace(own, conditions=number[own.conditions]).arrays(name)
        arrays[f"{name}.rows"], arrays[f"{name}.keys"] = rows[members[name]], keys[members[name]]
        arrays[f"{name}.observed_until"] = register.observed_until[rows[members[name]]]
    save_file(arrays, job.output("histories"))
    write_json(job.output("conditions"), _describe(job, [names[index] for index in order]))
    return {name: len(own) for name, own in histories.items()} | {
        "left_out": left_out,
        "diagnoses": diagnoses,
        "method": method,
        "visits": sum(len(own.sizes) for own in histories.values()),
        "entries": sum(len(own.conditions) for own in histories.values()),
        "conditions": len(order),
        "known_conditions": len(known),
    }
