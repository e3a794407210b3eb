"""Plans a coding table: from a cohort, through text and runs, to the table itself."""

from typing import cast

from clinrepro.cohorts.code_lists import CODE_LISTS
from clinrepro.config.entries import ModelEntry, resolve_model, resolve_table
from clinrepro.config.schema import Cbow, CodingTable, Config
from clinrepro.errors import UserError
from clinrepro.jobs import Job
from clinrepro.planning.cohorts import Cohort, plan_cohort
from clinrepro.planning.graph import Graph
from clinrepro.planning.modules import discover
from clinrepro.planning.sources import FoundSource
from clinrepro.planning.tables import Section, dataset_suffix
from clinrepro.settings import unknown
from clinrepro.tasks.coding_neural_options import EmbeddedOptions

PARTS = ("notes", "labels")  # what a source must supply
STAND_IN = "generated"  # the source, where the config names none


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


def _dataset(graph: Graph, config: Config, cohort: Cohort, table: CodingTable) -> tuple[Job, str | None]:
    """Also gives the name of the paper's code list, where the dataset uses one."""
    code_list = table.code_list if cohort.has_lists and table.top_codes == 50 else None
    codes = f"{code_list}50" if code_list else f"top{table.top_codes}" if table.top_codes else "full"
    settings = {
        "codes": CODE_LISTS[code_list] if code_list else None,
        "top_codes": table.top_codes,
        "protocol": config.protocol,
    }
    names = {"dataset": f"{cohort.source.name}_{codes}{dataset_suffix(config, cohort.source)}"}
    return graph.add("build_dataset", names, settings, {"cohort": cohort.job}), code_list


def plan_source(graph: Graph, config: Config, name: str, source: FoundSource) -> list[Section]:
    table = cast(CodingTable, resolve_table(name, config)[1])
    cohort = plan_cohort(graph, config, source)
    dataset, code_list = _dataset(graph, config, cohort, table)
    section = Section(graph, config, source, dataset.names["dataset"], dataset, "clinrepro.scoring.coding")
    for each in table.models:
        model = resolve_model(each, config, *["all_codes"] * (table.top_codes is None))
        needs = {"dataset": dataset} | _text(graph, config, cohort, model)
        embedding = getattr(model.options, "embedding", None)
        is_changed = embedding and config.embeddings.get(embedding, Cbow()) != Cbow()
        section.note_departures(each, model, *[f"embeddings.{embedding}"] * bool(is_changed))
        settings = {"embedding": needs["embedding"].settings if embedding else {}}
        for seed in range(table.seeds):
            section.show(section.train(each, model, seed, needs, settings))
    section.facts |= {
        "published_lists": cohort.has_published_lists,
        "code_list": code_list,
        "has_patients": source.inspection.has_patients,
        "described": "descriptions" in source.parts,
    }
    return [section]
