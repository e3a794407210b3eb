"""A dataset's short runs as one job: what it asks for, how it runs them, and what is tried again."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from clinrepro.cluster.attempts import Attempts
from clinrepro.cluster.groups import Group
from clinrepro.cluster.settings import SiteSettings
from clinrepro.cluster.site import Site
from clinrepro.failures import Failure
from clinrepro.planning import demands
from clinrepro.planning.demands import Demand, estimate, group_of, is_light, wants_gpu
from clinrepro.planning.plan import Plan
from projects import wait_for

TABLE = {"models": ["linear", "med2vec", "mime"], "splits": 2}
LOG = Path("7.log")


def test_a_datasets_runs_share_a_group_with_their_pretraining_and_want_no_gpu(here):
    graph = Plan({"tables": {"mime_sequential": TABLE, "transicd": {"models": ["caml"]}}}).graph
    groups = {}
    for job in graph.of("train"):
        groups.setdefault(group_of(job, graph), []).append(job)

    assert [job.names["model"] for job in groups.pop(None) if wants_gpu(job, graph)] == ["caml"]
    assert list(groups) == [job.names["dataset"] for job in graph.of("sample_visits")]
    for runs in groups.values():
        assert [job.names["model"] for job in runs] == ["linear", "med2vec", "med2vec", "mime"]
        assert not any(wants_gpu(job, graph) for job in runs)


def test_a_runs_time_follows_the_visits_that_it_reads(here):
    graph = Plan({"scale": "paper", "tables": {"mime_sequential": TABLE}}).graph
    dataset, run = graph.of("sample_visits")[0], graph.of("train")[0]
    train = {"patients": 1000, "visits": 20_000, "objects": 30_000, "orders": 45_000}
    sizes = {"train": train, "dev": {"visits": 6000}}
    dataset.output("record").parent.mkdir(parents=True)
    dataset.write(dataset.output("record"), sizes | {"diagnoses": 400, "treatments": 1600}, {})

    # 20,000 steps of 400 visits and 200 passes over dev at a third of the cost, at 10,000 a second.
    # Then 8 ms a step, and 30 million codes.
    assert estimate(run, graph, gpu=False, is_queued=True).runtime == 1 + 18


@pytest.mark.parametrize(("limit", "is_local"), [(50_000, True), (50_001, False), ("all", False)])
def test_a_large_sources_datasets_are_queued_only_if_its_cohort_is_large(here, monkeypatch, limit, is_local):
    monkeypatch.setattr(demands, "SMALL_SOURCES_MB", 0)
    tables = {"mime_sequential": TABLE | {"max_patients": limit}}
    plan = Plan({"generated_clinic": {"patients": 200_000}, "tables": tables})

    assert is_light("sample_visits", plan) == is_local


@pytest.mark.parametrize(
    ("member", "width", "limits", "lanes", "expected"),
    [
        (Demand(2000, 5), 9, {}, 4, Demand(8000, 15 + 5 + 10, 4)),
        (Demand(2000, 5), 2, {}, 2, Demand(4000, 15 + 5 + 20, 2)),
        (Demand(2000, 5), 9, {"threads": 2}, 2, Demand(4000, 15 + 5 + 20, 2)),
        (Demand(2000, 5), 9, {"mem_mb": 6000}, 3, Demand(6000, 15 + 5 + 14, 3)),
        (Demand(2000, 5), 9, {"mem_mb": None}, 4, Demand(8000, 15 + 5 + 10, 4)),
        (Demand(2000, 5, threads=2), 9, {}, 2, Demand(4000, 15 + 5 + 20, 4)),
        (Demand(32_000, 5, threads=8), 9, {}, 1, Demand(32_000, 15 + 45, 8)),
    ],
)
def test_as_many_go_side_by_side_as_a_small_request_holds(member, width, limits, lanes, expected):
    queue = Site(SiteSettings()).cpu
    vars(queue).update(limits)

    assert queue.pack([member] * 9, width) == (lanes, expected)


def start_lanes(count, **members):
    """Each member is its shell script, then those that it needs."""
    members = {
        name: {"command": ["sh", "-c", script], "environment": {"NAME": name}, "needs": needs}
        for name, (script, *needs) in members.items()
    }
    Path("members").write_text(json.dumps(members))
    with Path("members").open() as file:
        return subprocess.Popen([sys.executable, "-m", "clinrepro.cluster.lanes", str(count)], stdin=file)


def test_a_failed_member_holds_back_only_those_that_need_it(here):
    note = "mkdir lane || exit; sleep 0.15; echo $NAME >> ran; rmdir lane"
    lanes = start_lanes(
        1, late=[note, "good"], bad=["exit 1"], blocked=[note, "bad"], good=[note], last=[note]
    )

    assert lanes.wait(60) == 1
    assert Path("ran").read_text().split() == ["good", "late", "last"]


def test_a_warning_to_the_group_lets_its_running_members_save_and_starts_no_more(here):
    save = "trap 'sleep 0.3; touch $NAME.saved; exit 1' TERM; touch $NAME.began; while :; do sleep 0.05; done"
    lanes = start_lanes(2, a=[save], b=[save], c=[save])
    wait_for(lambda: len(list(Path().glob("*.began"))) == 2, 60)
    lanes.send_signal(signal.SIGTERM)

    assert lanes.wait(60) == 1
    assert {path.name for path in Path().glob("?.*")} == {"a.began", "a.saved", "b.began", "b.saved"}


class Member:
    def __init__(self, job, dag):
        self.job, self.dag, self.attempts = job, dag, Attempts(job, on_gpu=False, is_member=True)


@pytest.fixture
def group(here):
    """Of linear, mime, med2vec's pre-training, and then med2vec."""
    graph = Plan({"tables": {"mime_sequential": TABLE}}).graph
    dag = SimpleNamespace(workflow=SimpleNamespace(execution_settings=SimpleNamespace(attempt=1)))
    linear, first, med2vec, mime = members = [Member(job, dag) for job in graph.of("train")[:4]]
    dag._dependencies = dict.fromkeys(members, ()) | {med2vec: [first]}
    group = Group("one", frozenset(members), {})
    group.toposorted, group.attempts_of = [[linear, mime, first], [med2vec]], lambda member: member.attempts
    return group


def attempt(group, state, endings):
    """A member ends as "finished", "killed" or a kind of failure, or never begins. Gives those left."""
    for member in group.left():
        member.attempts.begin()
    for member, ending in endings.items():
        member.job.failure_file.unlink()
        if ending == "finished":
            member.job.write(member.job.output("record"), {}, {})
        elif ending != "killed":
            Failure(ending, "its own reason").save(member.job)
    for member in (unfinished := group.unfinished(is_complete=False)):
        member.attempts.fail(state, LOG)
    assert group.should_retry(unfinished, retries=1) == bool(group.left())
    return list(group.left())


def test_waiting_behind_others_uses_up_no_retry_and_a_refusal_outlives_the_time_limit(group):
    linear, mime, first, med2vec = group

    assert attempt(group, "TIMEOUT", {linear: "refused", mime: "stopped"}) == [mime, first, med2vec]
    assert attempt(group, "TIMEOUT", {mime: "finished"}) == [first, med2vec]
    assert attempt(group, "PREEMPTED", {first: "finished"}) == [med2vec]
    assert attempt(group, "FAILED", {med2vec: "finished"}) == []
    assert (list(group), group.failed) == ([mime, first, med2vec], {linear})
    assert Failure.left_by(linear.job).reason == "its own reason"


def test_only_the_killed_member_gets_more_memory_and_what_needs_it_is_not_blamed(group):
    linear, mime, first, _ = group

    attempt(group, "OUT_OF_MEMORY", {first: "killed", linear: "stopped"})
    assert [member.attempts.setbacks for member in group] == [0, 0, 1, 0]
    assert attempt(group, "OUT_OF_MEMORY", {first: "killed", linear: "finished", mime: "finished"}) == []
    assert (list(group), group.failed) == ([linear, mime], {first})
    assert "out of memory" in Failure.left_by(first.job).reason


def test_a_group_that_never_gets_going_is_given_up(group):
    linear, mime, first, med2vec = group

    assert attempt(group, "FAILED", {}) == [linear, mime, first, med2vec]
    assert attempt(group, "FAILED", {}) == []
    assert group.failed == {linear, mime, first}
    assert "before it began. Slurm's own log is 7.log" in Failure.left_by(mime.job).reason
