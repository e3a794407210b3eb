"""The sentences under a table of visits that say what its numbers rest on."""

from collections.abc import Mapping

from clinrepro.jobs import Json
from clinrepro.reporting.captions import SPLIT_METHODS, on_cells, on_settings, opening
from clinrepro.visits.sharing import COMMON_SHARE, FEWEST_PATIENTS

GROUPS = {
    "caliber": "CALIBER's conditions (Kuan et al. 2019)",
    "ccs": "single-level CCS groups",
    "own": "the user's own groups",
    "none": "the codes themselves",
    "generated": "made-up conditions",
}
PROTOCOLS = {
    "corrected": "Protocol corrected: pre-training reads training patients alone and epochs are chosen on "
    "dev, where the paper's code used test patients for both.",
    "published": "Protocol published, with the paper's flaw: pre-training reads every patient's whole "
    "record, test targets included. Epochs are still chosen on dev.",
}
VIEWS = {
    "all_conditions": "APS and AUROC rank the conditions within each patient, as in the paper, which rewards "
    "repeats and common diseases. Per disease, they rank the patients, as a mean over conditions.",
    "first_incidence": "Targets are the conditions absent from the whole history, and patients with none are "
    "left out. APS and AUROC rank every condition within each patient, so those already had count as wrong; "
    "at risk, they are set aside. Per disease, patients who have not had it are ranked.",
    "per_disease": f"Each value ranks the test patients. Shown: conditions in at least {COMMON_SHARE:.0%} of "
    f"their targets, and in at least {FEWEST_PATIENTS}.",
    "masked": "Precision is the share of masked conditions that the likeliest guess restores, as in the "
    "authors' code. At 0.5, only guesses likelier than that count, as in their paper.",
}
MODEL_NOTES = {
    "prevalence": "prevalence, history and history_lr are not in the paper, and are fitted once.",
    "history": "prevalence, history and history_lr are not in the paper, and are fitted once.",
    "history_lr": "prevalence, history and history_lr are not in the paper, and are fitted once.",
    "deepr": "The paper's deepr and retain were never released, so their settings are clinrepro's.",
    "retain": "The paper's deepr and retain were never released, so their settings are clinrepro's.",
    "behrt_scratch": "behrt_scratch is behrt without pre-training.",
    "behrt_small": "behrt_small is not in the paper: it has settings for small cohorts, on which the paper's "
    "schedule makes few updates.",
}


def count_of(count: float) -> str:
    return f"<{FEWEST_PATIENTS}" if 0 < count < FEWEST_PATIENTS else f"{int(count):,}"


def _left_out(counts: Mapping[str, int], what: str) -> str:
    reasons = "; ".join(f"{count_of(count)} {reason}" for reason, count in counts.items() if count)
    return f" {what} left out: {reasons}." if reasons else ""


def _sizes(results: Json) -> str:
    return "{} train, {} dev and {} test".format(
        *(count_of(results[split]) for split in ("train", "dev", "test"))
    )


def on_cohort(cohort: Json) -> str:
    return (
        f"{_sizes(cohort)} patients of {cohort['listed']:,}, with {cohort['visits']:,} visits and "
        f"{cohort['conditions']:,} conditions.{_left_out(cohort['left_out'], 'Patients')}"
    )


def on_diagnoses(cohort: Json) -> str:
    diagnoses = cohort["diagnoses"]
    shares = ", ".join(
        f"{diagnoses['mapped'][system] / count:.1%} of {count_of(count)} {system}"
        for system, count in diagnoses["events"].items()
        if count
    )
    return f"Diagnoses in a group: {shares}.{_left_out(diagnoses['left_out'], 'Of those,')}"


def caption(settings: Json, facts: Json, cohort: Json, dataset: Json, view: str) -> list[str]:
    lines = opening(facts)
    if facts["hospital_stays"]:
        lines.append(
            "STAND-IN: visits here are hospital admissions, where the paper's are lifelong primary care."
        )
    unseen = cohort["conditions"] - cohort["known_conditions"]
    lines += [
        f"Data: {facts['source']}, {SPLIT_METHODS[cohort['method']]}: {on_cohort(cohort)}",
        f"Conditions are {GROUPS[facts['groups']]}"
        + (f"; {unseen:,} are unseen in training and never predicted. " if unseen else ". ")
        + on_diagnoses(cohort),
        *facts["remarks"],
    ]
    if view != "masked":
        target = f"the next {facts['months']} months" if facts["months"] else "the next visit"
        lines.append(
            f"One example a patient: at least {facts['min_visits'] - 1} visit(s), then the conditions of "
            f"{target}. {_sizes(dataset)} examples.{_left_out(dataset['left_out'], 'Patients')}"
        )
        if dataset["is_empty"]:
            return [*lines, "EMPTY: a split has no example, so nothing was trained."]
    models = [model for model, _ in facts["seeds"]]
    lines += [f"{on_cells(settings['seeds'])} {VIEWS[view]}", PROTOCOLS[settings["protocol"]]]
    return [*lines, *on_settings(settings, facts), *dict.fromkeys(filter(None, map(MODEL_NOTES.get, models)))]
