"""Plans a coding table: from a cohort, through text and runs, to the table itself."""

from collections.abc import Sequence

from clinrepro.cohorts.code_lists import CODE_LISTS
from clinrepro.config.entries import ModelEntry, resolve_model
from clinrepro.config.schema import Cbow, Config, Table
from clinrepro.errors import UserError
from clinrepro.jobs import Job, Json, digest_file
from clinrepro.planning.cohorts import Cohort, plan_cohort
from clinrepro.planning.graph import Graph
from clinrepro.planning.modules import PACKAGE, discover
from clinrepro.planning.sources import FoundSource
from clinrepro.planning.upgrades import is_kept
from clinrepro.settings import unknown
from clinrepro.tasks.coding_neural_options import EmbeddedOptions

PARTS = ("notes", "labels")  # what a source must supply


def check_model(name: str, config: Config) -> None:
    options = resolve_model(name, config).options
    if options.cleaner not in (cleaners := discover("text/cleaners")):
        raise UserError(f"models.{name}.cleaner: {unknown('cleaner', options.cleaner, cleaners)}")
    embeddings = {"cbow", *config.embeddings}
    if isinstance(options, EmbeddedOptions) and options.embedding not in embeddings:
        raise UserError(f"models.{name}.embedding: {unknown('embedding', options.embedding, embeddings)}")


def _text(graph: Graph, config: Config, cohort: Cohort, model: ModelEntry) -> dict[str, Job]:
    """Cleaned notes, vocabulary and embedding. Paths spell out settings, so models share equal ones."""
    options, source = model.options, cohort.source
    names = {"cohort": cohort.name, "cleaner": options.cleaner}
    read = {part: source.read(graph, part) for part in ("notes", "descriptions") if part in source.parts}
    cleaner = f"clinrepro.text.cleaners.{options.cleaner}"
    jobs = {"cleaned": graph.add("clean_notes", names, {}, read | {"cohort": cohort.job}, modules=[cleaner])}

    described = "_described" * options.use_descriptions
    names = names | {"vocabulary": f"min{options.min_notes}_length{options.min_word_length}{described}"}
    settings = options.model_dump(include={"min_notes", "min_word_length", "use_descriptions"})
    jobs["vocabulary"] = graph.add("build_vocabulary", names, settings, jobs)

    if isinstance(options, EmbeddedOptions):
        size, epochs = options.embedding_size, options.embedding_epochs
        cbow = config.embeddings.get(options.embedding, Cbow())
        settings = cbow.model_dump() | {
            "size": size,
            "epochs": epochs,
            "use_descriptions": options.use_descriptions,
            "all_splits": config.protocol == "published",
        }
        names = names | {"embedding": f"{options.embedding}_{size}d_{epochs}epochs"}
        jobs["embedding"] = graph.add(
            "fit_embedding", names, settings, jobs, chosen=cbow.model_dump(exclude_defaults=True)
        )
    return jobs


def _dataset(graph: Graph, config: Config, cohort: Cohort, table: Table) -> tuple[Job, str | None]:
    """Also gives the name of the paper's code list, where the dataset uses one."""
    code_list = table.code_list if cohort.has_lists and table.top_codes == 50 else None
    codes = f"{code_list}50" if code_list else f"top{table.top_codes}" if table.top_codes else "full"
    settings = {
        "codes": CODE_LISTS[code_list] if code_list else None,
        "top_codes": table.top_codes,
        "protocol": config.protocol,
    }
    # A quick trial at demo scale must not take the place of real runs.
    trial = "_demo" * (config.chosen_scale == "demo" and cohort.source.hospital is None)
    names = {"dataset": f"{cohort.source.name}_{codes}{cohort.suffix}{trial}"}
    return graph.add("build_dataset", names, settings, {"cohort": cohort.job}), code_list


def _departures(config: Config, model: ModelEntry) -> list[str]:
    """The settings in which a model differs from the built-in one."""
    # Splitting a batch changes the memory that it takes, and not the mathematics.
    keys = [key for key in model.changes if key != "micro_batch_size"]
    embedding = getattr(model.options, "embedding", None)
    if embedding and config.embeddings.get(embedding, Cbow()) != Cbow():
        keys.append(f"embeddings.{embedding}")
    return keys


def _plan_dataset(
    graph: Graph, config: Config, table: Table, source: FoundSource
) -> tuple[Json, dict[str, Job]]:
    """Add a dataset's runs. Return what its caption needs to know, and its scoring jobs."""
    cohort = plan_cohort(graph, config, source)
    dataset, code_list = _dataset(graph, config, cohort, table)
    all_codes = table.top_codes is None
    scores, departures, kept = {}, {}, 0
    labels = {
        "data": source.inspection.description,
        "scale": config.chosen_scale,
        "protocol": config.protocol,
    }
    for name in table.models:
        model = resolve_model(name, config, all_codes)
        options = model.options.model_dump(mode="json")
        needs = {"dataset": dataset} | _text(graph, config, cohort, model)
        if (keys := _departures(config, model)) or name != model.like:
            departures[name] = [model.like, keys]
        embedding = needs["embedding"].settings if "embedding" in needs else {}
        chosen = {"like": model.like} | model.changes
        for seed in range(table.seeds):
            names = dataset.names | {"model": name, "seed": str(seed)}
            settings = {"module": model.module, "options": options, "embedding": embedding, "seed": seed}
            modules = [f"clinrepro.models.{model.module}", model.options.trainer]
            run = graph.add("train", names, settings, needs, chosen=chosen, modules=modules, labels=labels)
            scores["/".join(names.values())] = graph.add("score", names, {}, {"run": run, "dataset": dataset})
            kept += is_kept(graph, run)
    facts = {
        "name": dataset.names["dataset"],
        "source": source.inspection.description,
        "generated": source.inspection.generated,
        "release": source.inspection.release,
        "published_lists": cohort.has_published_lists,
        "code_list": code_list,
        "has_patients": source.inspection.has_patients,
        "described": "descriptions" in source.parts,
        "departures": departures,
        "kept_runs": kept,
    }
    return facts, scores


def plan_table(
    graph: Graph, config: Config, name: str, like: str, table: Table, sources: Sequence[FoundSource]
) -> None:
    datasets, scores = [], dict[str, Job]()
    for source in sources:
        facts, jobs = _plan_dataset(graph, config, table, source)
        datasets.append(facts)
        scores |= jobs
    names = {"table": name}
    tracked = graph.add("track", names, {}, scores)
    needs = {"tracked": tracked} | {
        f"dataset/{job.names['dataset']}": graph.jobs[job.needs["dataset"]] for job in scores.values()
    }
    settings = {
        "scale": config.chosen_scale,
        "protocol": config.protocol,
        "like": like,
        "models": table.models,
        "seeds": table.seeds,
        "metrics": table.metrics,
        "datasets": datasets,
        "published_sha256": digest_file(PACKAGE / "reporting" / "published.csv"),
    }
    written = graph.add("tabulate", names, settings, needs)
    if config.tracking.uri:
        graph.add("deliver", names, config.tracking.model_dump(), {"table": written})
