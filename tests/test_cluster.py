"""What jobs ask a cluster for and what becomes of their failures, where no Slurm is needed to tell."""

from pathlib import Path

import pytest
from snakemake.cli import parse_args

from clinrepro.cluster import slurm
from clinrepro.cluster.attempts import Attempts
from clinrepro.cluster.settings import SiteSettings, take_settings
from clinrepro.cluster.site import Site
from clinrepro.cluster.survey import survey
from clinrepro.errors import UserError
from clinrepro.planning import demands
from clinrepro.planning.demands import Demand, estimate, is_light
from clinrepro.planning.layout import OUTPUTS
from clinrepro.planning.plan import Plan
from invented import note_rows, write_csv
from invented_visits import CLAIMS, claims, write_claims
from projects import NOTES, ROOT, run_steps

TABLES = {"mine": {"like": "transicd", "models": ["lr", "bigru"], "seeds": 1}}


def test_sinfo_is_read_with_each_spelling_of_a_time_limit(monkeypatch):
    limits = {"infinite": None, "n/a": None, "30:00": 30, "4:00:00": 240, "2-12:30:00": 3630}
    lines = ["CLUSTER: main", *(f"short*|{limit}|191000|40|gpu:v100:4(S:0-1)|mixed" for limit in limits)]
    monkeypatch.setattr(slurm, "_call", lambda *command: lines)

    assert slurm.nodes() == [
        slurm.Nodes("short", True, minutes, 191000, 40, "gpu:v100:4(S:0-1)", True)
        for minutes in limits.values()
    ]


def settings_of(folder, line):
    """The shipped profile with one line changed, as Snakemake reads it."""
    shipped = (ROOT / "slurm/config.yaml").read_text()
    (folder / "config.yaml").write_text(shipped.replace("\nexecutor:", f"  {line}\nexecutor:"))
    arguments = parse_args(["--profile", str(folder), "--workflow-profile", "none"])[1]
    return take_settings(arguments.default_resources, {})


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("slurm_account: 12345", "12345"),
        ('slurm_account: "007"', "007"),
        ("gpu_account: abc@v100", "abc@v100"),
        ("gpu_partition: cpu*, all", "cpu,all"),
        ("gpu_partition: [cpu, all]", "cpu,all"),
        ("gpu_type: gpu:a100_3g.20gb:4(S:0)", "a100_3g.20gb"),
        ("gpu_constraint: a100|h100", "a100|h100"),
        ("max_runtime: 1.5 Hours", 90),
        ("slurm_extra: \"'--mail-user=a;b --nice=1'\"", "'--mail-user=a;b' --nice=1"),
    ],
)
def test_site_settings_are_read_as_people_type_them(tmp_path, line, value):
    assert getattr(settings_of(tmp_path, line), line.partition(":")[0]) == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("max_runtime: 12:00:00", "such as 90m, 12h"),
        ("slurm_qos: long", "Did you mean 'qos'"),
        ("gpu_partiton: all", "Did you mean 'gpu_partition'"),
        ("gres: gpu:1", "would give every job a GPU"),
    ],
)
def test_a_site_setting_that_would_mislead_is_refused(tmp_path, line, words):
    with pytest.raises(UserError, match=words):
        settings_of(tmp_path, line)


def surveyed(monkeypatch, refuses, may_do_without=False):
    monkeypatch.setattr(slurm, "nodes", lambda: [slurm.Nodes("cpu", True, 600, 10_000, 4, "(null)", True)])
    monkeypatch.setattr(slurm, "refusal", lambda options: "No." if refuses(" ".join(options)) else None)
    site = Site(SiteSettings())
    survey(site, None, needs_gpus=True, may_do_without=may_do_without)
    return site


@pytest.mark.parametrize(
    ("refuses", "expected"),
    [
        (lambda words: False, (4, 9000, 600)),
        (lambda words: "--mem" in words, (4, None, 600)),
        (lambda words: int(words.rpartition("=")[2]) > 300, (4, 9000, 240)),
    ],
)
def test_a_request_stays_within_what_the_site_takes(monkeypatch, refuses, expected):
    asked = surveyed(monkeypatch, refuses).resources(Demand(mem_mb=50_000, runtime=5000, threads=8))

    assert (asked["threads"], asked["mem_mb"], asked["runtime"]) == expected


def test_a_broken_node_is_left_out_unless_it_is_the_last(monkeypatch):
    site = surveyed(monkeypatch, lambda words: "node1" in words and "node2" in words)

    assert [site.gpu.exclude(node) for node in ("node1", "node2")] == [True, False]
    assert [site.resources(Demand(1, 1, gpu=gpu))["slurm_extra"] for gpu in (True, False)] == [
        "--exclude=node1",
        None,
    ]


def test_with_no_gpus_a_demo_goes_on_and_real_runs_are_refused(monkeypatch):
    assert not surveyed(monkeypatch, lambda words: "gpu" in words, may_do_without=True).has_gpus
    with pytest.raises(UserError, match="set `gpus: 0`"):
        surveyed(monkeypatch, lambda words: "gpu" in words)


def test_memory_and_time_follow_the_size_of_the_input(here):
    write_csv("notes.csv", note_rows())
    config = {"sources": NOTES, "tables": TABLES}
    done = run_steps(config, "build_dataset", "clean_notes")
    graph = Plan(config).graph
    small = [estimate(job, graph, demands.is_neural(job), True) for job in graph.of("train")]
    for job in done:
        larger = {"train": 40_000, "dev": 0, "test": 0, "codes": 900, "notes": 40_000, "tokens": 120_000_000}
        job.write(job.output("record"), job.results | larger, job.usage)

    linear, neural = (estimate(job, graph, demands.is_neural(job), True) for job in graph.of("train"))

    assert [(each.threads, each.runtime, each.gpu) for each in small] == [(1, 16, False), (1, 16, True)]
    # 900 codes × 24 s, on 8 threads. 200 epochs of 40,000 notes cut to 2,500 tokens, at 300,000 a second,
    # and an hour for their attention.
    assert (linear.threads, linear.runtime, neural.threads, neural.runtime) == (8, 15 + 45, 1, 15 + 1172)
    assert linear.mem_mb > 5 * small[0].mem_mb
    assert neural.mem_mb == small[1].mem_mb + 144


@pytest.mark.parametrize(
    ("hospital", "top_codes", "queued"),
    [
        ({}, "all", ""),
        ({"notes": "real"}, 50, "generate_hospital read_source split_cohort clean_notes build_vocabulary"),
        (
            {"notes": "real"},
            "all",
            "generate_hospital read_source split_cohort clean_notes build_vocabulary score",
        ),
    ],
)
def test_only_heavy_steps_are_queued(here, hospital, top_codes, queued):
    plan = Plan({"generated": hospital, "tables": {"transicd": {"top_codes": top_codes}}})
    others = "generate_cprd generate_clinic list_synonyms"

    assert {job.step for job in plan.graph.of(*OUTPUTS) if not is_light(job.step, plan)} == {
        "train",
        "fit_embedding",
        *queued.replace("generate_hospital", f"{others} generate_hospital").split(),
    }


@pytest.fixture
def attempts(here):
    attempts = Attempts(Plan({}).graph.of("train")[0], on_gpu=False)
    attempts.begin()
    return attempts


@pytest.mark.parametrize(
    ("state", "words"),
    [("OUT_OF_MEMORY", "{train: {mem_mb:"), ("TIMEOUT", "{train: {runtime:"), ("NODE_FAIL", "log is 7.log")],
)
def test_an_ending_gets_its_remedy_and_a_limited_number_of_retries(attempts, state, words):
    assert words in attempts.fail(state, Path("7.log")).reason
    assert [attempts.should_retry(2) for _ in range(3)] == [True, True, False]


def test_a_job_that_wrote_its_record_is_finished_whatever_slurm_says(attempts):
    job = attempts.job
    job.write(job.output("record"), {}, {"started": 1})
    assert attempts.is_finished()

    forced = Attempts(job, on_gpu=False)
    assert not forced.is_finished()
    job.write(job.output("record"), {}, {"started": 2})
    assert forced.is_finished()


def test_a_large_extract_is_queued_and_asks_by_its_size(here, monkeypatch):
    write_claims(claims())
    monkeypatch.setattr(demands, "SMALL_SOURCES_MB", 0)
    monkeypatch.setattr(demands, "SMALL_COHORT", 0)
    config = {
        "sources": CLAIMS,
        "tables": {"behrt": {"horizons": "next_visit", "models": ["behrt"], "seeds": 1}},
    }
    [dataset] = run_steps(config, "cut_histories")
    sizes = {
        "train": 880_000,
        "dev": 100_000,
        "test": 240_000,
        "conditions": 301,
        "entries": 20e6,
        "visits": 15e6,
    }
    dataset.write(dataset.output("record"), sizes, dataset.usage)
    plan = Plan(config)

    local = {job.step for job in plan.graph.of(*OUTPUTS) if is_light(job.step, plan)}
    tuning = estimate(plan.graph.of("train")[1], plan.graph, gpu=True, is_queued=True)

    assert local == {"list_groups", "track", "tabulate"}
    # 50 epochs of 35 million tokens at 200,000 a second; four bytes a patient and condition.
    assert (tuning.runtime, tuning.mem_mb // 100) == (15 + 146, 74)
