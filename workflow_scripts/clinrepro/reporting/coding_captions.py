"""The sentences under a coding table that say what its numbers rest on."""

from collections.abc import Sequence

from clinrepro.jobs import Json
from clinrepro.reporting.captions import SPLIT_METHODS, on_cells, on_settings, opening
from clinrepro.reporting.cells import RunScores

PROTOCOLS = {
    "corrected": "Protocol corrected: vocabularies and CBOW vectors are fitted on training notes alone, "
    "where the papers' CBOW also read the test notes.",
    "published": "Protocol published, with the papers' flaw: CBOW vectors are fitted on all notes, test "
    "included.",
}
MODEL_NOTES = {
    "c_lstm_att": "c_lstm_att is an approximation over whole notes: its code was never released.",
    "leam": "leam follows its authors' MIMIC script, which differs from their paper.",
    "sparse_lr": "sparse_lr is not in the paper.",
}
READING_TITLES = ("leam", "c_lstm_att")


def _data(facts: Json, dataset: Json) -> str:
    cohort = dataset["cohort"]
    lists = (
        "the published lists of Mullenbach et al. 2018" if facts["published_lists"] else "the user's lists"
    )
    method = SPLIT_METHODS.get(cohort["method"], f"split by {lists}")
    codes = f"{dataset['codes']:,} codes"
    if facts["code_list"]:
        codes += f" (the {facts['code_list']} list)"
    if unseen := dataset["codes_unseen_in_training"]:
        codes += f", {unseen:,} of them unseen in training"
    left_out = [f"{count:,} {reason}" for reason, count in cohort["left_out"].items() if count]
    return (
        f"Data: {facts['source']}, {method}. {dataset['train']:,} train, {dataset['dev']:,} dev and "
        f"{dataset['test']:,} test notes ({dataset['test_patients']:,} test patients); {codes}."
    ) + (f" Left out of the cohort: {'; '.join(left_out)}." if left_out else "")


def caption(settings: Json, facts: Json, dataset: Json, runs: Sequence[RunScores]) -> list[str]:
    seeds, models = settings["seeds"], settings["models"]
    lines = opening(facts)
    lines += [
        _data(facts, dataset),
        f"{on_cells(seeds)} Unless marked 0.5, the threshold is tuned on dev. F1 macro is the mean over "
        "codes; harmonic is that of macro precision and recall.",
        PROTOCOLS[settings["protocol"]],
    ]
    if leaks := [f"{count:,} {reason}" for reason, count in dataset["cohort"]["leaks"].items() if count]:
        lines.append(f"The split LEAKS, which inflates every score. Notes kept: {'; '.join(leaks)}.")
    if not facts["has_patients"]:
        lines.append("The source has no subject_id, so each note counts as its own patient.")
    for name, what in (
        ("notes_empty", "had no word left after cleaning"),
        ("notes_cut", "were cut at max_tokens"),
    ):
        if most := int(max(run.metrics[name] for run in runs)):
            lines.append(f"Depending on the model, up to {most:,} note(s) {what}.")
    lines += on_settings(settings, facts)
    lines += [MODEL_NOTES[model] for model in models if model in MODEL_NOTES]
    if not facts["described"] and (readers := [model for model in models if model in READING_TITLES]):
        lines.append(
            f"The source has no code descriptions, so labels stand in for them in {' and '.join(readers)}."
        )
    return lines
