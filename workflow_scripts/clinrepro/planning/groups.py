"""Plans a source's code groups, and refuses those that cannot serve it."""

from collections.abc import Sequence
from pathlib import Path

from clinrepro.config.schema import Config
from clinrepro.errors import UserError
from clinrepro.groups import caliber, ccs, own
from clinrepro.jobs import Job, Json
from clinrepro.planning.graph import Graph
from clinrepro.planning.modules import code_digest
from clinrepro.planning.sources import FoundSource, content_digest, remembered

COVERED = {"caliber": caliber.SYSTEMS, "ccs": ccs.SYSTEMS}


def _check_cover(kind: str, systems: Sequence[str]) -> None:
    if not (beyond := [system for system in systems if system not in COVERED[kind]]):
        return
    remedies = [f"`groups: {other}`" for other, covered in COVERED.items() if set(systems) <= set(covered)]
    if "MEDCODEID" in beyond:
        remedies.append(
            "`dictionary: FILE` (Aurum's medical dictionary, whose Read codes lead to CALIBER's conditions)"
        )
    if "CODE" in beyond:
        remedies.append("`code_system` (its codes are free strings without one)")
    remedies += ["`groups: FILE` (your own table of `code` and `group`)"]
    raise UserError(
        f"{kind.upper()} groups cover {', '.join(COVERED[kind])}, but the source has {', '.join(beyond)} "
        f"codes. Give it {', '.join(remedies)} or `groups: none` (each code is a condition)."
    )


def _lists_digest(folder: Path) -> str:
    """The lists are hundreds of small files, so they are remembered together."""
    try:
        root = Path(str(caliber.find_root(folder))).resolve()
        statuses = {str(path): path.stat() for path in (*root.glob("*.csv"), *root.glob("*_care/*"))}
        versions = {path: [it.st_size, it.st_mtime_ns, it.st_ctime_ns] for path, it in statuses.items()}
        key = [versions, code_digest([caliber.__name__])]
        return str(remembered(key, lambda: caliber.read_lists(folder).digest()))
    except UserError as error:
        raise UserError(f"{error} {caliber.REMEDY}") from None


def _map_digest(path: Path, systems: Sequence[str]) -> str:
    key = [content_digest(path), path.suffix, systems, code_digest([own.__name__])]
    return str(remembered(key, lambda: own.read_map(path, systems).digest()))


def _settings(choice: Path | str, systems: Sequence[str]) -> Json:
    """What is read counts, not its bytes or its place, so a copy of the download makes the same job."""
    if isinstance(choice, str):
        if choice in COVERED:
            _check_cover(choice, systems)
        return {"kind": choice} | ({"content": caliber.CONTENT_DIGEST} if choice == "caliber" else {})
    if choice.is_dir():
        _check_cover("caliber", systems)
        return {"kind": "caliber", "content": _lists_digest(choice)}
    if choice.is_file():
        return {"kind": "own", "content": _map_digest(choice, systems), "code_systems": systems}
    raise UserError(
        f"{choice} does not exist. Write auto, caliber, ccs or none, or name a folder of CALIBER's lists "
        "or a table of `code` and `group`."
    )


def plan_groups(graph: Graph, config: Config, source: FoundSource) -> tuple[Job, str]:
    """The job, and the kind of groups for captions: caliber, ccs, own, none or generated."""
    choice, inspection = source.options.groups, source.inspection
    made_up = source.options.path / "caliber"
    if choice == "auto":
        choice = made_up if inspection.generated and inspection.groups == "caliber" else inspection.groups
    is_made_up = inspection.generated and choice == made_up
    needs = {"maker": maker} if is_made_up and (maker := source.maker(graph)) else {}
    try:
        settings = {"kind": "caliber"} if needs else _settings(choice, sorted(inspection.code_systems))
    except (UserError, OSError) as error:
        raise UserError(f"sources.{source.name}.groups: {error}") from None

    files: dict[str, Path | str] = {"path": choice} if isinstance(choice, Path) else {}
    if choice == "caliber":
        files["address"] = config.mirrors.caliber or caliber.ADDRESS
    kind, names = settings["kind"], {"source": source.name}
    job = graph.add("list_groups", names, settings, needs, modules=[f"clinrepro.groups.{kind}"], files=files)
    return job, "generated" if is_made_up else kind
