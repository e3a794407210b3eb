"""What a job will need, from the size of its input. benchmarks/rehearsal.py checks it.

Too little costs only a retry, which asks for twice as much and goes on from the last checkpoint.
"""

import math
from dataclasses import dataclass
from pathlib import Path

from clinrepro.jobs import Job, Json
from clinrepro.planning.graph import Graph, last_run
from clinrepro.planning.modules import declared
from clinrepro.planning.plan import Plan
from clinrepro.planning.visits import SMALL_COHORT
from clinrepro.reading.contract import unpacked_bytes
from clinrepro.training.options import TrainingOptions

BASE_MB, BASE_MINUTES = 2000, 15  # with room for a shared disk's slow imports
MEMBER_MINUTES = 1  # in place of the base, which a group has once
PER_INPUT_MB = {  # memory in MB, and seconds
    "generate_hospital": (0.2, 0.5),
    "read_source": (0.2, 0.1),
    "split_cohort": (0.5, 0.1),
    "clean_notes": (3, 0.2),
    "build_vocabulary": (5, 0.2),
    "fit_embedding": (5, 1),  # seconds an epoch
    "build_dataset": (200, 2),
    "generate_cprd": (0.2, 0.5),
    "list_patients": (8, 0.5),
    "group_diagnoses": (0.2, 0.3),
    "sequence_visits": (7, 0.3),
    "select_patients": (4, 0.3),
    "cut_histories": (4, 0.3),
    "draw_conditions": (4, 0.1),
    "draw_attention": (1, 0),
    "list_synonyms": (8, 0.5),
    "assign_folds": (40, 1),
    "split_sentences": (1, 0.2),
    "chunk_notes": (0.7, 0.1),
    "select_corpus": (0.2, 0.05),
    "sample_stays": (0.3, 0.05),
    "prepare_bert": (2, 0.1),
    "tokenise_text": (1.5, 0.1),
    "fit_vectors": (1, 3),  # seconds an epoch
    "look_up_words": (0.5, 0.05),
    "draw_terms": (2, 0.05),
    "draw_sentence": (2, 0.05),
    "generate_clinic": (8, 0.5),
    "scan_encounters": (0.3, 0.3),
    "choose_windows": (0.5, 0.3),
    "gather_events": (0.2, 0.3),
    "nest_visits": (4, 0.5),
    "sample_visits": (20, 1),
    "score": (5, 0.5),
}
TOKENS_PER_SECOND = {"gpu": 300_000, "cpu": 5000}  # a slow model's, in training
ENCODER_TOKENS_PER_SECOND = {"gpu": 30_000, "cpu": 150}  # one of BERT-base's size
BERT_BASE_PARAMETERS = 110e6
SCORES_PER_SECOND = {"gpu": 5e9, "cpu": 2e7}  # of one query for one token, in label attention
VISIT_TOKENS_PER_SECOND = {"gpu": 200_000, "cpu": 1500}  # BEHRT's
NESTED_VISITS_PER_SECOND = 20_000  # on one thread, with one logit to predict
NESTED_STEP_SECONDS, NESTED_CODES_PER_SECOND = 0.008, 1_000_000
AUXILIARY_LOGITS_PER_SECOND = 20_000_000  # MiME's, for every code at every diagnosis
HISTORY_TOKENS_PER_SECOND = 5_000_000  # for one condition
LINEAR_TOKENS_PER_SECOND = {"dense": 5_000_000, "sparse": 1_000_000}  # for one common code
COMMON_CODES, RARE_CODE_SHARE = 100, 0.04  # of a common code's time, where weights are sparse
SMALL_SOURCES_MB = 50
GENERATORS = ("generate_hospital", "generate_cprd", "generate_clinic")
LIGHT_AT_ANY_SIZE = (
    "build_dataset",
    "assign_folds",
    "select_corpus",
    "sample_stays",
    "draw_curves",
    "draw_sizes",
)
LIGHT_ON_FEW_PATIENTS = (
    "list_patients",
    "select_patients",
    "cut_histories",
    "draw_conditions",
    "draw_attention",
    "choose_windows",
)
ALWAYS_LOCAL = (
    "download_splits",
    "fetch_encoder",
    "list_groups",
    "track",
    "tabulate",
    "deliver",
)  # these need the network or the database


@dataclass(frozen=True)
class Demand:
    mem_mb: int
    runtime: int  # minutes
    threads: int = 1
    gpu: bool = False


def is_neural(job: Job) -> bool:
    if job.step != "train" or job.settings["trainer"].endswith("term_subwords"):  # which reads a few terms
        return False
    return issubclass(declared(f"clinrepro.models.{job.settings['module']}", "Options"), TrainingOptions)


def group_of(job: Job, graph: Graph) -> str | None:
    """Runs on nested visits are many and short, so those of one dataset go together, and on CPUs."""
    dataset = graph.jobs.get(job.needs.get("dataset", ""))
    return dataset.names["dataset"] if dataset and dataset.step == "sample_visits" else None


def wants_gpu(job: Job, graph: Graph) -> bool:
    return not group_of(job, graph) and is_neural(job)


def _unpacked_mb(files: list[str]) -> float:
    paths = (path for path in map(Path, set(files)) if path.is_file())
    return sum(map(unpacked_bytes, paths)) / 1e6


def _input_mb(job: Job, graph: Graph) -> float:
    """What does not exist yet, as in a dry run, counts as nothing."""
    if job.step == "generate_hospital":  # of its output
        return float(job.settings["patients"]) * (0.08 if job.settings["notes"] == "real" else 0.004)
    if job.step in GENERATORS:
        return float(job.settings["patients"]) * 0.003
    if job.step == "read_source":
        return _unpacked_mb(list(job.files.values()))
    needs = (
        need for role, need in job.needs.items() if job.step != "select_patients" or "piece/" not in role
    )
    files = [path for need in needs for path in graph.jobs[need].outputs.values()]
    return _unpacked_mb(files) / int(job.settings.get("shards", 1))


def _epochs(options: Json, examples: int) -> float:
    return float(
        options["steps"] * options["batch_size"] / max(examples, 1) if options["steps"] else options["epochs"]
    )


def _on_notes(job: Job, graph: Graph, gpu: bool, is_queued: bool) -> Demand:
    dataset, cleaned = (last_run(graph.jobs[job.needs[role]]) for role in ("dataset", "cleaned"))
    sizes, options = dataset.results if dataset else {}, job.settings["options"]
    notes, codes = sum(sizes.get(split, 0) for split in ("train", "dev", "test")), sizes.get("codes", 0)
    length = cleaned.results["tokens"] / cleaned.results["notes"] if cleaned else 0
    length = min(length, options["max_tokens"] or math.inf)
    tokens = notes * length
    mem_mb = BASE_MB + 4 * _input_mb(job, graph) + 4 * notes * codes / 1e6
    if is_neural(job):
        kind, is_pretrained = "gpu" if gpu else "cpu", "encoder" in job.needs
        speed = (ENCODER_TOKENS_PER_SECOND if is_pretrained else TOKENS_PER_SECOND)[kind]
        passes, queries = 1 + bool(options.get("rdrop_weight")), codes * options.get("synonyms_per_code", 1)
        seconds = _epochs(options, notes) * passes * tokens * (1 / speed + queries / SCORES_PER_SECOND[kind])
        threads = 4 if is_queued and not gpu and seconds > 3600 else 1
        # On a GPU, CUDA's libraries; on a CPU, a batch's activations and its vectors for each code.
        piece = passes * (options["micro_batch_size"] or options["batch_size"]) * length
        mem_mb += 4000 if gpu else piece * (0.9 if is_pretrained else 0.06) + 0.25 * codes
        mem_mb += 3000 * is_pretrained  # its weights and the optimiser's, as they are saved
    else:
        kind = "sparse" if job.settings["module"] == "sparse_lr" else "dense"
        fits = min(codes, COMMON_CODES + RARE_CODE_SHARE * codes) if kind == "sparse" else codes
        seconds = fits * tokens / LINEAR_TOKENS_PER_SECOND[kind]
        threads = min(8, 1 + int(seconds / 600)) if is_queued else 1
        mem_mb += (threads - 1) * 250 + (10 + 10 * threads) * tokens / 1e6
        if kind == "dense" and (vocabulary := last_run(graph.jobs[job.needs["vocabulary"]])):
            mem_mb += 32 * codes * vocabulary.results["words"] / 1e6  # with the copies that saving makes
    return Demand(math.ceil(mem_mb), BASE_MINUTES + math.ceil(seconds / threads / 60), threads, gpu)


def _on_visits(job: Job, graph: Graph, gpu: bool, is_queued: bool) -> Demand:
    done, options = last_run(graph.jobs[job.needs["dataset"]]), job.settings["options"]
    sizes = done.results if done else {}
    patients, conditions = (
        sum(sizes.get(split, 0) for split in ("train", "dev", "test")),
        sizes.get("conditions", 0),
    )
    tokens = min(
        sizes.get("entries", 0) + sizes.get("visits", 0), patients * options.get("max_tokens", math.inf)
    )
    mem_mb = BASE_MB + 2 * _input_mb(job, graph) + 4 * patients * conditions / 1e6
    if is_neural(job):
        seconds = _epochs(options, patients) * tokens / VISIT_TOKENS_PER_SECOND["gpu" if gpu else "cpu"]
        threads = 4 if is_queued and not gpu and seconds > 3600 else 1
        mem_mb += 4000 if gpu else 0.15 * options["batch_size"] * tokens / max(patients, 1)
    else:
        seconds = conditions * tokens / HISTORY_TOKENS_PER_SECOND if "c" in options else 0
        threads = min(8, 1 + int(seconds / 600)) if is_queued else 1
        mem_mb += (threads - 1) * 250 + 20 * tokens / 1e6 + ("c" in options) * 40 * conditions**2 / 1e6
    return Demand(math.ceil(mem_mb), BASE_MINUTES + math.ceil(seconds / threads / 60), threads, gpu)


def _tokens_read(job: Job, graph: Graph) -> tuple[float, float]:
    """In training and prediction, and at most in one example."""
    options, text = job.settings["options"], last_run(graph.jobs[job.needs["tokens"]])
    total, dataset = text.results["tokens"] if text else 0, last_run(graph.jobs[job.needs["dataset"]])
    length = options.get("max_tokens", 0)
    predicted = 0.2 * total / 3  # dev and test, with no backward pass
    if options.get("steps") or "lengths" in job.setup:
        return (options["steps"] or 0) * options["batch_size"] * length + predicted, length
    chunks = dataset.results["train"]["chunks"] if dataset else 0
    length = min(length, total / max(text.results["passages"], 1) if text else 0)
    return options.get("epochs", 1) * chunks * length + predicted, length


def _on_passages(job: Job, graph: Graph, gpu: bool, is_queued: bool) -> Demand:
    mem_mb, options = BASE_MB + _input_mb(job, graph), job.settings["options"]
    if not is_neural(job):
        size = _input_mb(job, graph)
        return Demand(math.ceil(BASE_MB + 2 * size), BASE_MINUTES + math.ceil(size / 100))
    (tokens, length), kind = _tokens_read(job, graph), "gpu" if gpu else "cpu"
    speed, per_token_mb = float(TOKENS_PER_SECOND[kind]), 0.06
    if "bert" in job.needs:
        bert = last_run(graph.jobs[job.needs["bert"]])
        size = bert.results["parameters"] / BERT_BASE_PARAMETERS if bert else 1
        speed, per_token_mb = min(speed, ENCODER_TOKENS_PER_SECOND[kind] / size), max(0.9 * size, 0.06)
        mem_mb += 4000 * size  # its weights and the optimiser's, as they are saved
    threads = 4 if is_queued and not gpu and tokens / speed > 3600 else 1
    mem_mb += 4000 if gpu else (options["micro_batch_size"] or options["batch_size"]) * length * per_token_mb
    return Demand(math.ceil(mem_mb), BASE_MINUTES + math.ceil(tokens / speed / threads / 60), threads, gpu)


def _on_nested(job: Job, graph: Graph) -> Demand:
    done, options, seconds = last_run(graph.jobs[job.needs["dataset"]]), job.settings["options"], 0.0
    if done:
        sizes, train = done.results, done.results["train"]
        epochs, codes = _epochs(options, train["patients"]), sizes["diagnoses"] + sizes["treatments"]
        visits = epochs * train["visits"]
        visits += options["epochs"] * sizes["dev"]["visits"] / 3  # with no backward pass
        # Models differ in what they predict at each visit: nothing, or up to every code.
        seconds = visits * (1 + codes / 2000) / NESTED_VISITS_PER_SECOND
        seconds += epochs * train["patients"] / options["batch_size"] * NESTED_STEP_SECONDS
        seconds += epochs * (train["objects"] + train["orders"]) / NESTED_CODES_PER_SECOND
        if options.get("auxiliary_weight"):
            seconds += epochs * train["objects"] * codes / AUXILIARY_LOGITS_PER_SECOND
    return Demand(BASE_MB + math.ceil(8 * _input_mb(job, graph)), MEMBER_MINUTES + math.ceil(seconds / 60))


def estimate(job: Job, graph: Graph, gpu: bool, is_queued: bool) -> Demand:
    """On one machine each job has one thread, and jobs run side by side."""
    is_member = bool(group_of(job, graph))
    if job.step == "train" and is_member:
        return _on_nested(job, graph)
    if job.step == "train":
        kind = _on_notes if "cleaned" in job.needs else _on_visits if "cohort" in job.needs else _on_passages
        return kind(job, graph, gpu, is_queued)
    size, (memory, seconds) = _input_mb(job, graph), PER_INPUT_MB.get(job.step, (0, 0))
    seconds *= size * job.settings.get("epochs", 1)
    # FastText's n-gram vectors, and a checkpoint's copies of them.
    buckets = 8 * job.settings.get("buckets", 0) * job.settings.get("size", 0) / 1e6
    minutes = math.ceil(seconds / 60) + (0 if is_member else BASE_MINUTES)
    return Demand(BASE_MB + math.ceil(memory * size + buckets), max(minutes, 1))


def is_light(step: str, plan: Plan) -> bool:
    """Whether a rule's jobs take seconds, and so run beside Snakemake instead of waiting in a queue."""
    graph = plan.graph
    if step in (*ALWAYS_LOCAL, "train", "fit_embedding", "fit_vectors"):
        return step in ALWAYS_LOCAL
    sources = graph.of(*GENERATORS) or graph.of("read_source")
    if sum(_input_mb(job, graph) for job in sources) < SMALL_SOURCES_MB:
        return True
    has_few_patients = all(source.inspection.patients < SMALL_COHORT for source in plan.sources.values())
    if step == "sample_visits":
        limits = (job.settings["max_patients"] or math.inf for job in graph.of("choose_windows"))
        return has_few_patients or all(limit <= SMALL_COHORT for limit in limits)
    if step == "score":
        codes = (job.settings["top_codes"] or math.inf for job in graph.of("build_dataset"))
        is_grouped = all(job.settings["kind"] != "none" for job in graph.of("list_groups"))
        return has_few_patients and is_grouped and all(count <= 200 for count in codes)
    return step in LIGHT_AT_ANY_SIZE or (has_few_patients and step in LIGHT_ON_FEW_PATIENTS)
