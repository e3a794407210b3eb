"""Finds, checks and fingerprints the config's sources before any job starts."""

import difflib
import importlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from clinrepro.config.schema import Config
from clinrepro.errors import UserError
from clinrepro.jobs import Job, digest, digest_file, read_json, write_json
from clinrepro.planning.graph import Graph
from clinrepro.planning.layout import OUTPUTS, PRIVATE
from clinrepro.planning.modules import code_digest, discover
from clinrepro.reading.contract import Source
from clinrepro.reading.inspection import Inspection
from clinrepro.settings import parse, unknown
from clinrepro.sources import mimic3

# These decide where a source lies and how it is split, not what its reader yields.
NOT_FOR_READING = {"path", "fresh_split", "splits", "drop_overlap", "groups", "min_mapped"}


def _remembered(key: object, compute: Callable[[], Any]) -> Any:
    path = Path(PRIVATE, "inspections", f"{digest(key)}.json")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_json(path, compute())
    return read_json(path)


def content_digest(path: Path) -> str:
    """By content, so that touching or moving a file reruns nothing. Each version of a file is read once."""
    status = path.stat()
    version = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return str(_remembered(version, lambda: digest_file(path)))


@dataclass(frozen=True)
class FoundSource:
    name: str
    format: str
    options: Any
    parts: dict[str, dict[str, Path]]
    inspection: Inspection
    hospital: dict[str, Any] | None = None  # the settings to generate it with, if it does not exist yet

    def read(self, graph: Graph, part: str) -> Job:
        files = self.parts[part]
        needs = {"hospital": graph.add("generate_hospital", {}, self.hospital)} if self.hospital else {}
        digests = {} if self.hospital else {role: content_digest(path) for role, path in files.items()}
        options = self.options.model_dump(mode="json", exclude=NOT_FOR_READING, exclude_defaults=True)
        options |= {key: "." for key in options if isinstance(getattr(self.options, key), Path)}
        settings = {"format": self.format, "options": options, "sha256": digests}
        names, modules = {"source": self.name, "part": part}, [f"clinrepro.sources.{self.format}"]
        return graph.add("read_source", names, settings, needs, modules=modules, files=files)


def _find(name: str, entry: dict[str, Any]) -> FoundSource:
    formats = discover("sources")
    if "format" not in entry:
        for key in difflib.get_close_matches("format", entry, n=1):
            raise UserError(f"sources.{name}: {unknown('key', key, ['format', 'path'])}")
        raise UserError(f"sources.{name} needs a `format`: one of {', '.join(formats)}.")
    if entry["format"] not in formats:
        raise UserError(f"sources.{name}.format: {unknown('format', entry['format'], formats)}")
    module = f"clinrepro.sources.{entry['format']}"
    source = cast(Source, importlib.import_module(module))
    options = parse(
        source.Options, {key: value for key, value in entry.items() if key != "format"}, f"sources.{name}"
    )
    try:
        parts = source.locate(options)
        files = {role: path for part in parts.values() for role, path in part.items()}
        contents = {role: content_digest(path) for role, path in files.items()}
        key = [options.model_dump(mode="json"), contents, code_digest([module])]
        inspection = Inspection(**_remembered(key, lambda: asdict(source.inspect(options, files))))
    except (UserError, OSError) as error:
        raise UserError(f"sources.{name}: {error}") from None
    return FoundSource(name, entry["format"], options, parts, inspection)


def find_sources(config: Config) -> dict[str, FoundSource]:
    if config.sources:
        return {name: _find(name, entry) for name, entry in config.sources.items()}
    files = {name: Path(path) for name, path in OUTPUTS["generate_hospital"].items()}
    parts = {part: {name: files[name] for name in names} for part, names in mimic3.PART_TABLES.items()}
    options = mimic3.Options(path=files["record"].parent)
    return {
        "generated": FoundSource(
            "generated", "mimic3", options, parts, mimic3.GENERATED, config.generated.model_dump()
        )
    }
