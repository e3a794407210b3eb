"""Small invented histories, as arrays and as a user's own tables."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from clinrepro.tasks.visit_data import Examples, VisitData
from clinrepro.visits.histories import Histories

CLAIMS = {"claims": {"format": "events", "path": "events.csv", "patients": "patients.csv"}}
CONDITIONS = 8


def histories_of(*patients):
    """Each patient is a list of visits, and each visit a list of conditions. Visit k is at age 100 + k."""
    visits = [visit for patient in patients for visit in patient]
    places = np.array([place for patient in patients for place in range(len(patient))])
    flat = np.array([condition for visit in visits for condition in visit])
    return Histories(
        np.array(list(map(len, patients))), np.array(list(map(len, visits))), 50 * places, 100 + places, flat
    )


def random_patients(count, seed):
    random = np.random.default_rng(seed)
    return [
        [
            sorted(random.choice(CONDITIONS, random.integers(1, 3), replace=False))
            for _ in range(random.integers(1, 6))
        ]
        for _ in range(count)
    ]


def visit_data():
    """The target is the successor of each condition that the patient has had."""

    def examples(count, seed):
        histories = histories_of(*random_patients(count, seed))
        return Examples(histories, np.roll(histories.had(CONDITIONS), 1, axis=1))

    return VisitData(examples(128, 0), examples(40, 1), examples(10, 2).histories)


def claims(patients=60):
    """(subject_id, date, code) rows: visits about two months apart, mostly for a patient's own illness."""
    random, rows = np.random.default_rng(0), []
    for patient in range(patients):
        day = date(2001, 1, 1)
        for _ in range(random.integers(7, 14)):
            day += timedelta(int(random.integers(20, 100)))
            code = patient % 4 if random.random() < 0.7 else random.integers(CONDITIONS)
            rows.append((f"person55{patient:02}", day.isoformat(), f"illness{code}"))
    return rows


def write_claims(rows, folder=Path(), born=None):
    born = born or {subject: "1950-06-15" for subject, *_ in rows}
    for name, table in {
        "events.csv": [("subject_id", "date", "code"), *rows],
        "patients.csv": [("subject_id", "birth_date"), *born.items()],
    }.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(table)
