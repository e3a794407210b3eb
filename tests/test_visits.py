"""From dated codes to sequences and targets, on patients worked by hand."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from clinrepro.errors import UserError
from clinrepro.jobs import read_json
from clinrepro.planning import visits as planner
from clinrepro.reading import contract
from clinrepro.synthetic.cprd import write_extract
from clinrepro.synthetic.options import Extract
from clinrepro.visits.cuts import draw_cuts
from clinrepro.visits.days import UNKNOWN, months_later, whole_months
from clinrepro.visits.histories import Histories
from clinrepro.visits.register import Register
from clinrepro.visits.window import CLS, FIRST_CONDITION, SEP, last_tokens, tokens_of
from invented_visits import CLAIMS, claims, histories_of, write_claims
from projects import run_steps

EPOCH = date(1970, 1, 1)
DATES = st.dates(date(1800, 1, 1), date(2250, 1, 1))


def config(sources=CLAIMS, **table):
    return {"scale": "demo", "sources": sources, "tables": {"t": {"like": "behrt"} | table}}


def by_patient(job, suffix=""):
    """subject_id -> [(date, age in months, conditions)], of a cohort's or a dataset's histories."""
    cohort = job if job.step == "select_patients" else job.need("cohort")
    ids = Register.load(cohort.need("patients").output("register")).ids
    titles, found = read_json(cohort.output("conditions"))["titles"], {}
    for split in ("train", "dev", "test"):
        histories = Histories.load(job.output("histories"), split + suffix)
        for index, row in enumerate(load_file(job.output("histories"))[f"{split}.rows"]):
            own = histories.take(np.array([index]))
            conditions = np.split(own.conditions, own.first_entries[1:-1])
            found[ids[row].decode()] = [
                (str(EPOCH + timedelta(int(day))), age, " ".join(titles[each] for each in visit))
                for day, age, visit in zip(own.days, own.ages.tolist(), conditions, strict=True)
            ]
    return found


def targets(job):
    return {
        subject: " ".join(sorted({name for *_, names in visits for name in names.split()}))
        for subject, visits in by_patient(job, ".target").items()
    }


def rows_of(subject, *visits):
    return [(subject, day, code) for day, codes in map(str.split, visits) for code in codes]


def test_a_visit_is_one_dates_distinct_conditions_at_the_age_in_whole_months(here):
    rows = rows_of("ann", "2000-03-14 ba", "1990-03-15 c", "2000-03-14 b", "2000-03-15 a", "1990-03-14 z")
    rows += rows_of("short", "2000-01-01 ab") + rows_of("unborn", "2000-01-01 a", "2000-02-01 a")
    rows += rows_of("stranger", "2000-01-01 a") + claims(5)
    born = {subject: "1990-03-15" for subject, *_ in rows if subject != "stranger"} | {
        "unborn": "",
        "well": "1990-01-01",
    }
    write_claims(rows, born=born)

    [cohort] = run_steps(config(min_visits=2), "select_patients")

    assert by_patient(cohort)["ann"] == [
        ("1990-03-15", 0, "c"),
        ("2000-03-14", 119, "a b"),
        ("2000-03-15", 120, "a"),
    ]
    assert +Counter(cohort.results["left_out"]) == {
        "with no birth date": 1,
        "with no grouped diagnosis": 1,
        "with fewer than 2 visits": 1,
    }
    assert +Counter(cohort.results["diagnoses"]["left_out"]) == {
        "dated before birth": 1,
        "of patients who are left out": 2,
        "of patients who are not listed": 1,
    }


def test_all_three_targets_on_their_boundary_dates(here):
    """Under `min_visits: 5` the cut follows visit 4, unless a later one is possible too."""
    early = "2003-01-01 a", "2003-02-01 a", "2003-03-01 b"
    rows = [
        # Six months after 31 August is 29 February in a leap year. The record ends on that very day.
        *rows_of("on_six", *early, "2003-08-31 a", "2003-09-01 c", "2004-02-29 da"),
        *rows_of("short_of_six", *early, "2003-08-31 a", "2004-02-28 c"),
        *rows_of("past_six", *early, "2003-08-31 a", "2004-03-01 c"),
        *rows_of("on_twelve", *early, "2003-08-31 a", "2004-08-31 ef"),
        *rows_of("past_twelve", *early, "2003-08-31 a", "2004-09-01 g"),
        *rows_of("both_sides", *early, "2003-08-31 a", "2004-02-29 c", "2004-03-01 d"),
        *rows_of("twelve_both_sides", *early, "2003-08-31 a", "2004-08-31 c", "2004-09-01 d"),
        *rows_of("four_visits", *early, "2005-01-01 a"),
    ]
    write_claims(rows)

    following, six, twelve = run_steps(config(), "cut_histories")

    assert {
        key: value for key, value in targets(following).items() if "both" not in key and key != "on_six"
    } == {
        "short_of_six": "c",
        "past_six": "c",
        "on_twelve": "e f",
        "past_twelve": "g",
    }
    assert (len(by_patient(following)["on_six"]), targets(following)["on_six"]) in {(4, "c"), (5, "a d")}
    assert targets(six) == {"on_six": "a c d", "both_sides": "c"}
    assert six.results["left_out"] == {
        "without 6 months of record after any cut": 1,
        "with no visit in the 6 months": 4,
    }
    assert targets(twelve) == {"on_twelve": "e f", "twelve_both_sides": "c"}
    assert by_patient(six)["on_six"] == [
        ("2003-01-01", 630, "a"),
        ("2003-02-01", 631, "a"),
        ("2003-03-01", 632, "b"),
        ("2003-08-31", 638, "a"),
    ]


def test_follow_up_ends_a_record_and_lets_a_horizon_outlast_the_last_visit(here):
    visits = "2003-01-01 a", "2003-02-01 b", "2003-07-01 c"
    write_claims([row for subject in ("long", "exact", "brief", "cut") for row in rows_of(subject, *visits)])
    ends = {"long": "2010-01-01", "exact": "2003-08-01", "brief": "2003-07-31", "cut": "2003-06-30"}
    lines = [f"{subject},1950-01-01,{end}" for subject, end in ends.items()]
    (here / "patients.csv").write_text("\n".join(["subject_id,birth_date,observed_until", *lines]))

    [six] = run_steps(config(min_visits=3, horizons="6_months"), "cut_histories")

    assert targets(six) == {"long": "c", "exact": "c"}
    assert six.need("cohort").results["diagnoses"]["left_out"]["dated after follow-up"] == 1


def test_events_after_the_cut_change_no_input(here):
    rows = claims()
    write_claims(rows)
    before = [(by_patient(job), targets(job)) for job in run_steps(config(), "cut_histories")]
    last = {subject: day for subject, day, _ in rows}
    write_claims(rows + [(subject, day, "added") for subject, day in last.items()])

    after = [(by_patient(job), targets(job)) for job in run_steps(config(), "cut_histories")]

    assert [inputs for inputs, _ in after] == [inputs for inputs, _ in before]
    assert after[0][1] != before[0][1]

    # A further visit is one more place to cut, and moves a cut only to there.
    write_claims(rows + [(subject, "2020-01-01", "added") for subject in last])
    inputs = by_patient(run_steps(config(), "cut_histories")[0])
    moved = {subject for subject, visits in inputs.items() if visits != before[0][0][subject]}
    assert 0 < len(moved) < 20
    assert all(inputs[subject][-1][0] == last[subject] for subject in moved)


def test_cuts_are_uniform_between_the_shortest_history_and_the_last_visit_but_one():
    count = 8000
    histories = histories_of(*[[[0]] * 8] * count)
    keys = np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)

    cuts = Counter(draw_cuts(histories, keys, np.full(count, UNKNOWN), 4, None).tolist())

    assert cuts == pytest.approx(dict.fromkeys((4, 5, 6, 7), count / 4), rel=0.06)


@given(DATES, st.integers(0, 40_000), st.integers(1, 30))
def test_months_are_the_calendars(start, days, months):
    first, end = np.array([(start - EPOCH).days]), start + timedelta(days)

    assert (
        EPOCH + timedelta(int(months_later(first, months)[0]))
        == (start + pd.DateOffset(months=months)).date()
    )
    assert whole_months(first, first + days) == 12 * (end.year - start.year) + end.month - start.month - (
        end.day < start.day
    )


def spelled(max_tokens, *patients):
    tokens = tokens_of(last_tokens(histories_of(*patients), max_tokens, conditions=9))
    words = [{CLS: "CLS", SEP: "SEP"}.get(token, str(token - FIRST_CONDITION)) for token in tokens.ids]
    return " ".join(words), tokens.ages.tolist(), tokens.positions.tolist()


def test_tokens_ages_and_positions_by_hand():
    patient = [[1, 2], [3], [4, 50]]

    assert spelled(100, patient) == (
        "CLS 1 2 SEP 3 SEP 4 9 SEP",
        [100, 100, 100, 100, 101, 101, 102, 102, 102],
        [0, 0, 0, 0, 1, 1, 2, 2, 2],
    )
    assert spelled(8, patient)[0] == "CLS 2 SEP 3 SEP 4 9 SEP"
    # The leading SEP becomes CLS, and keeps its age.
    assert spelled(7, patient) == ("CLS 3 SEP 4 9 SEP", [100, 101, 101, 102, 102, 102], [0, 0, 0, 1, 1, 1])
    assert spelled(3, patient, [[7]]) == ("CLS 9 SEP CLS 7 SEP", [102] * 3 + [100] * 3, [0] * 6)


@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 8), min_size=1, max_size=4), min_size=1, max_size=5),
        min_size=1,
        max_size=4,
    ),
    st.integers(3, 20),
)
def test_tokens_are_those_of_a_plain_loop(patients, max_tokens):
    words, ages, positions = [], [], []
    for visits in patients:
        pairs = [(str(word), 100 + place) for place, visit in enumerate(visits) for word in [*visit, "SEP"]]
        pairs = pairs[1 - max_tokens :]
        pairs = [("CLS", pairs[0][1]), *pairs[pairs[0][0] == "SEP" :]]
        own = [word for word, _ in pairs]
        words, ages = words + own, ages + [age for _, age in pairs]
        positions += [own[:index].count("SEP") for index in range(len(own))]

    assert spelled(max_tokens, *patients) == (" ".join(words), ages, positions)


def test_pieces_and_shards_even_empty_ones_change_nothing(here, monkeypatch):
    write_extract(Extract(patients=20), here / "cprd")
    settings = config({"cprd": {"format": "cprd_gold", "path": "cprd"}}, min_visits=2)
    [whole] = run_steps(settings, "select_patients")
    expected = by_patient(whole), whole.results
    monkeypatch.setattr(contract, "PIECE_BYTES", 1)
    monkeypatch.setattr(planner, "SHARD_BYTES", 1)

    [scattered] = run_steps(settings, "select_patients")

    assert (by_patient(scattered), scattered.results) == expected
    assert sum(role.startswith("piece/") for role in scattered.needs) > 2
    assert 0 in [
        scattered.need(role).results["patients"] for role in scattered.needs if role.startswith("shard/")
    ]


def test_the_split_is_the_papers_and_row_order_changes_nothing(here):
    write_claims(claims(100))
    [first] = run_steps(config(), "select_patients")
    stored = first.output("histories").read_bytes()
    write_claims(claims(100)[::-1])

    [second] = run_steps(config(), "select_patients")

    assert [first.results[split] for split in ("train", "dev", "test")] == [72, 8, 20]
    assert second.output("histories").read_bytes() == stored


def test_a_sources_own_split_is_kept(here):
    write_claims(claims(20))
    splits = ["test"] * 5 + ["train"] * 15
    lines = [f"person55{number:02},1950-01-01,{split}" for number, split in enumerate(splits)]
    (here / "patients.csv").write_text("\n".join(["subject_id,birth_date,split", *lines]))

    [cohort] = run_steps(config(), "select_patients")

    assert load_file(cohort.output("histories"))["test.rows"].tolist() == [0, 1, 2, 3, 4]
    assert [cohort.results[key] for key in ("train", "dev", "method")] == [14, 1, "own_without_dev"]


def test_a_code_with_two_groups_gives_both_and_a_map_that_fits_almost_nothing_is_refused(here):
    rows = [
        row for subject in "abc" for row in rows_of(subject, "2001-01-01 xq", "2001-02-01 y", "2001-03-01 q")
    ]
    write_claims(rows)
    (here / "map.csv").write_text("code,group\nx,One\nx,Two\ny,Two\n")
    settings = config({"claims": CLAIMS["claims"] | {"groups": "map.csv"}}, min_visits=2)

    [cohort] = run_steps(settings, "select_patients")

    assert [names for *_, names in by_patient(cohort)["a"]] == ["One Two", "Two"]
    assert (cohort.results["diagnoses"]["mapped"], cohort.results["diagnoses"]["events"]) == (
        {"CODE": 6},
        {"CODE": 12},
    )
    write_claims(rows + [("a", "2002-01-01", f"other{number}") for number in range(2000)])
    with pytest.raises(UserError, match="only 6 of the source's 2,012 diagnoses"):
        run_steps(settings, "select_patients")


def test_too_few_patients_gets_the_counts(here):
    write_claims(claims(9))

    with pytest.raises(UserError, match=r"0 of 9 patients .* 9 with fewer than 50 visits.*min_visits"):
        run_steps(config(min_visits=50), "select_patients")


@pytest.mark.parametrize(
    ("source", "patients", "min_visits"),
    [
        ({"format": "mimic3", "path": "mimic-iii-demo-1.4"}, 14, 2),
        ({"format": "mimic4", "path": "mimic-iv-demo-2.2"}, 48, 2),
        ({"format": "synthea", "path": "synthea-2017-1k"}, 889, 5),
    ],
)
def test_open_data_gives_its_known_cohort(here, open_data, source, patients, min_visits):
    sources = {"open": source | {"path": str(open_data / source["path"])}}

    [cohort] = run_steps(config(sources), "select_patients")

    assert (len(by_patient(cohort)), cohort.settings["min_visits"]) == (patients, min_visits)


def test_a_mix_of_icd_versions_shares_ccs_groups_and_death_ends_a_record(here):
    visits = [
        "2014-01-01,428.0,9",
        "2015-01-01,V700,9",
        "2016-01-01,I50.9,10.0",
        "2017-01-01,V70.0XXA,10",
        "2019-01-01,I10,10",
    ]
    lines = [
        "subject_id,date,code,icd_version",
        *(f"{subject},{visit}" for subject in "abc" for visit in visits),
    ]
    (here / "events.csv").write_text("\n".join(lines))
    (here / "patients.csv").write_text(
        "subject_id,birth_date,death_date\na,1950,2017-01-01\nb,1950,\nc,1950,\n"
    )
    settings = config({"claims": CLAIMS["claims"] | {"code_system": "icd_version"}}, min_visits=2)

    [cohort] = run_steps(settings, "select_patients")

    failure, check_up, failure_again, crash = (names for *_, names in by_patient(cohort)["a"])
    assert failure == failure_again == "Congestive heart failure; nonhypertensive"
    assert ("examination" in check_up, "Transport" in crash or "traffic" in crash) == (True, True)
    (here / "events.csv").write_text("\n".join([*lines, "a,2015-02-01,4280,"]))
    with pytest.raises(UserError, match=r"line 17.*'icd_version' is absent or empty"):
        run_steps(settings, "select_patients")
