"""Generated patients of general practices and their conditions, before they are given any release's layout.

A visit either repeats a chronic condition that the patient has, or brings a condition drawn by age and sex,
often from the one chapter that the patient is prone to. Days count from 1 January 1970.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clinrepro.synthetic.conditions import FEMALE, MALE, Conditions
from clinrepro.synthetic.language import Ints

YEAR = 365.25
MEDIAN_VISITS, MOST_VISITS = 12, 150
FURTHER_CONDITIONS = 0.3  # a visit's mean, after its first
RECURRING, IN_OWN_CHAPTER = 0.45, 0.4
OLDEST = 105


@dataclass(frozen=True)
class Lifetimes:
    sex: Ints  # by patient
    birth_year: Ints
    registered: Ints
    until: Ints  # the last day of follow-up
    died: NDArray[np.bool_]  # on that day
    left: NDArray[np.bool_]
    patient: Ints  # by diagnosis, in order of patient and day
    day: Ints
    condition: Ints


def new_year(year: Ints | int) -> Ints:
    return np.asarray(year - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)


def _draw(conditions: Conditions, sex: Ints, age: Ints, chapter: Ints, random: np.random.Generator) -> Ints:
    """A condition for each row. Chapter -1 means any."""
    years = np.arange(0, OLDEST + 1, 5)[:, None] + 2.5
    by_age = np.hstack([np.ones_like(years), 6 * np.exp(-years / 9), 4 / (1 + np.exp((65 - years) / 7))])
    by_sex = np.stack([conditions.only_sex != FEMALE, conditions.only_sex != MALE])
    chapters = np.arange(-1, conditions.chapter.max() + 1)[:, None]
    by_chapter = (chapters == conditions.chapter) | (chapters < 0)
    weights = conditions.share * by_sex[:, None, None] * by_age[:, None, conditions.ages] * by_chapter
    group = np.ravel_multi_index((sex - 1, age // 5, chapter + 1), weights.shape[:3])
    # Each group's distribution takes one unit of a single rising scale.
    scale = np.cumsum(weights / weights.sum(axis=-1, keepdims=True))
    place = group + random.uniform(1e-9, 1 - 1e-9, len(group))
    return np.searchsorted(scale, place) % len(conditions.names)


def make_lifetimes(collected: Ints, conditions: Conditions, random: np.random.Generator) -> Lifetimes:
    """`collected` is, for each patient, the last day on which their practice gave data."""
    count = len(collected)
    sex = random.integers(MALE, FEMALE + 1, count)
    birth_year = random.integers(1920, 2011, count)
    born = new_year(birth_year) + random.integers(0, 365, count)
    registered = np.maximum(born, new_year(1988) + random.integers(0, 22 * 365, count))
    lives_to = born + (np.minimum(random.normal(82, 11, count), OLDEST) * YEAR).astype(np.int64)
    death = np.maximum(lives_to, registered + 365)
    leaving = registered + 365 + random.exponential(30 * YEAR, count).astype(np.int64)
    until = np.minimum(np.minimum(death, leaving), collected)

    visits = np.minimum(random.lognormal(np.log(MEDIAN_VISITS + 0.5), 0.9, count), MOST_VISITS).astype(int)
    visitor = np.repeat(np.arange(count), visits)
    gaps = random.lognormal(0, 1.4, len(visitor))
    totals = np.bincount(visitor, gaps, count)
    elapsed = np.cumsum(gaps) - (np.cumsum(totals) - totals)[visitor]
    passed = elapsed / (totals + random.lognormal(0, 1.4, count))[visitor]
    visit_day = registered[visitor] + (passed * (until - registered)[visitor]).astype(np.int64)

    visit = np.repeat(np.arange(len(visitor)), 1 + random.poisson(FURTHER_CONDITIONS, len(visitor)))
    patient, day = visitor[visit], visit_day[visit]
    prone_to = random.integers(0, conditions.chapter.max() + 1, count)
    chapter = np.where(random.random(len(visit)) < IN_OWN_CHAPTER, prone_to[patient], -1)
    age = ((day - born[patient]) / YEAR).astype(np.int64)
    condition = _draw(conditions, sex[patient], age, chapter, random)

    wants_repeat = random.random(len(visit)) < RECURRING
    onsets = np.flatnonzero(conditions.is_chronic[condition] & ~wants_repeat)
    rows = np.flatnonzero(wants_repeat)
    first, last = np.searchsorted(patient[onsets], patient[rows]), np.searchsorted(onsets, rows)
    has = last > first
    condition[rows[has]] = condition[onsets[random.integers(first[has], last[has])]]
    return Lifetimes(
        sex, birth_year, registered, until, until == death, until == leaving, patient, day, condition
    )
