"""Checks a config and its sources, and plans every job."""

from collections.abc import Mapping
from typing import Any

from clinrepro.config.entries import built_in, resolve_model, resolve_table
from clinrepro.config.schema import Config
from clinrepro.errors import UserError
from clinrepro.planning import coding
from clinrepro.planning.graph import Graph, Pins
from clinrepro.planning.layout import OUTPUTS, create_results_folder, forget_imports_if_database_is_gone
from clinrepro.planning.sources import FoundSource, find_sources
from clinrepro.planning.upgrades import guarded
from clinrepro.settings import parse, unknown

PREPARING = ("build_dataset", "build_vocabulary", "fit_embedding")
TARGETS = ("all", "extract", "prepare")


def _check_names(config: Config) -> None:
    for name in config.models:
        coding.check_model(name, config)
    for name in config.tables:
        if name in (*TARGETS, *OUTPUTS):
            raise UserError(f"tables.{name}: a rule has this name already. Choose another.")
        resolve_table(name, config)
    for name in config.resources:
        if name not in OUTPUTS:
            raise UserError(f"resources: {unknown('rule', name, OUTPUTS)}")
    used = {"cbow"} | {
        getattr(resolve_model(name, config).options, "embedding", "cbow") for name in config.models
    }
    for name in config.embeddings.keys() - used:
        raise UserError(
            f"embeddings: {unknown('embedding', name, used)} A model's `embedding` must name a new one."
        )


class Plan:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self.config = parse(Config, dict(values), "")
        _check_names(self.config)
        create_results_folder()
        self.sources = find_sources(self.config)
        self.tables = list(self.config.tables or built_in("tables"))
        self.unbuilt: dict[str, str] = {}  # built-in table -> what the sources lack
        self.graph = guarded(self._build, self.config.code_change)
        forget_imports_if_database_is_gone()

    def _sources_for(self, name: str, chosen: list[str] | None) -> list[FoundSource]:
        for key in chosen or ():
            if key not in self.sources:
                raise UserError(f"tables.{name}.source: {unknown('source', key, self.sources)}")
        able, reasons = [], []
        for source in (self.sources[key] for key in chosen or self.sources):
            lacks = source.inspection.lacks
            missing = [
                f"source '{source.name}' has no {part} ({lacks[part]})"
                for part in coding.PARTS
                if part in lacks
            ]
            reasons += missing
            able += [] if missing else [source]
        if not able or (chosen and reasons):
            if name in self.config.tables:
                raise UserError(f"tables.{name}: {'; '.join(reasons)}.")
            self.unbuilt[name] = "; ".join(reasons)
        return able

    def _build(self, pins: Pins) -> Graph:
        graph = Graph(pins, self.config.checkpoint_minutes)
        for source in self.sources.values():
            for part in source.parts:
                source.read(graph, part)
        for name in self.tables:
            like, table = resolve_table(name, self.config)
            if sources := self._sources_for(name, table.source):
                coding.plan_table(graph, self.config, name, like, table, sources)
        return graph

    def target_files(self, target: str) -> list[str]:
        if target in self.unbuilt:
            raise UserError(f"table '{target}' cannot be built: {self.unbuilt[target]}.")
        jobs = self.graph.of(*PREPARING) if target == "prepare" else self.graph.of("tabulate", "deliver")
        jobs = [job for job in jobs if target in ("prepare", "all", job.names.get("table"))]
        # With the runs' records, so that deleting a run's folder has it trained again.
        earlier = {each.outputs["record"]: each.step for job in jobs for each in self.graph.lineage(job)}
        records = [record for record, step in earlier.items() if step in ("train", "score")]
        jobs = jobs or self.graph.of("read_source") * (target != "prepare")
        return [*(path for job in jobs for path in job.outputs.values()), *records]
