"""The end of each history that a model reads, and BEHRT's tokens for it."""

from dataclasses import dataclass

import numpy as np

from clinrepro.text.documents import Integers, offsets_of, spans
from clinrepro.visits.histories import Histories

CLS, SEP, MASK, FIRST_CONDITION = 0, 1, 2, 3  # token ids


@dataclass(frozen=True)
class Window:
    visits: Histories  # the oldest may have lost conditions; those unseen in training share the next id
    opening_ages: Integers  # by patient: the age of the CLS token


def last_tokens(histories: Histories, max_tokens: int, conditions: int) -> Window:
    """Keep the last `max_tokens - 1` of `v1 SEP … vn SEP`. A leading SEP becomes CLS, with its own age."""
    first_tokens, ends = offsets_of(histories.sizes + 1), histories.first_visits[1:]
    start = np.maximum(first_tokens[histories.first_visits[:-1]], first_tokens[ends] - (max_tokens - 1))
    visit = np.searchsorted(first_tokens, start, "right") - 1
    entry = start - visit  # each earlier visit adds one SEP
    oldest = visit + (entry == histories.first_entries[visit + 1])
    counts = ends - oldest
    visits = spans(oldest, counts)
    sizes = histories.sizes[visits]
    sizes[offsets_of(counts)[:-1]] = histories.first_entries[oldest + 1] - entry
    ids = histories.conditions[spans(entry, histories.first_entries[ends] - entry)].clip(max=conditions)
    return Window(
        Histories(counts, sizes, histories.days[visits], histories.ages[visits], ids), histories.ages[visit]
    )


@dataclass(frozen=True)
class Tokens:
    """`CLS v1 SEP … vn SEP` for each patient, end to end."""

    lengths: Integers  # by patient
    ids: Integers
    ages: Integers
    positions: Integers  # of the token's visit; its segment is this, modulo 2


def tokens_of(window: Window) -> Tokens:
    visits, patient = window.visits, window.visits.patient_of_visit
    separators = visits.first_entries[1:] + np.arange(len(patient)) + patient + 1
    starts = visits.first_entries[visits.first_visits] + visits.first_visits + np.arange(len(visits) + 1)
    ids = np.full(starts[-1], CLS)
    ids[separators] = SEP
    ids[spans(separators - visits.sizes, visits.sizes)] = visits.conditions + FIRST_CONDITION
    widths = visits.sizes + 1 + (visits.positions == 0)
    ages = np.repeat(visits.ages, widths)
    ages[starts[:-1]] = window.opening_ages
    return Tokens(np.diff(starts), ids, ages, np.repeat(visits.positions, widths))
