"""The `clinrepro` command."""

import importlib
import itertools
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Annotated, Literal, NoReturn

import typer

from clinrepro.config.files import check_files
from clinrepro.errors import UserError, plain_errors

app = typer.Typer(
    help="From raw health records to the comparison tables of clinical machine learning papers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _defer_efficiency_report() -> None:
    """The Slurm plugin imports pandas for it, which is a fifth of Snakemake's start-up."""
    name = "snakemake_executor_plugin_slurm.efficiency_report"

    def create(*arguments: object, **options: object) -> None:
        del sys.modules[name]
        importlib.import_module(name).create_efficiency_report(*arguments, **options)

    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(create_efficiency_report=create)


def _become(module: str, *arguments: str) -> NoReturn:
    os.execv(sys.executable, [sys.executable, "-m", module, *arguments])


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run the workflow in the current folder. Takes Snakemake's arguments, targets first.

    For example: clinrepro run all --configfile my.yaml -c8
    """
    # Snakemake opens these before the workflow can, and answers a slip with a traceback.
    after = itertools.dropwhile(lambda word: word not in ("--configfile", "--configfiles"), context.args)
    names = itertools.takewhile(lambda word: not word.startswith("-"), list(after)[1:])
    with plain_errors():
        check_files(names)
    package = Path(__file__).parent
    # A wheel carries the workflow inside the package; in a clone it lies two folders up.
    workflow = package / "workflow" if (package / "workflow").is_dir() else package.parents[1]
    arguments = list(context.args)
    for index, words in enumerate(itertools.pairwise(context.args), start=1):
        if words == ("--profile", "slurm") and not Path("slurm").is_dir():
            arguments[index] = str(workflow / "slurm")
    elsewhere = any(word.startswith(("--profile", "--executor")) for word in context.args)
    cores = [] if elsewhere else ["--cores", "all"]  # a later --cores wins
    _defer_efficiency_report()
    from snakemake.cli import main

    main(["--snakefile", str(workflow / "Snakefile"), *cores, *arguments])


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the current folder's MLflow runs, to you alone, and keep importing new ones."""
    from clinrepro.planning.layout import PRIVATE, forget_imports_if_database_is_gone

    if not Path(PRIVATE).parent.is_dir():
        sys.exit("clinrepro: there is no results/ here. Start the workflow first, or change to its folder.")
    from clinrepro.tracking.database import URI, open_database

    forget_imports_if_database_is_gone()
    with plain_errors(), open_database():
        pass  # the server would create it with no lock held
    subprocess.Popen([sys.executable, "-P", "-m", "clinrepro.tracking.watch", str(os.getpid())])
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # its workers take 3 GB and half a minute
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    page = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    print(f"In a few seconds, open {page}\nCtrl-C stops the server.", flush=True)
    address = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    # A forwarding header could pass one user's connection off as another's.
    guard = ["--app-name", "clinrepro", "--uvicorn-opts", "--no-proxy-headers"]
    _become("mlflow", "server", "--backend-store-uri", URI, "--no-serve-artifacts", *address, *guard)


@app.command()
def synth(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    format: Literal["mimic3", "cprd_gold", "cprd_aurum", "events"] = "mimic3",
    patients: Annotated[
        int | None,
        typer.Option(
            help="From 20 to 46520 for MIMIC-III (default 1000), to 2000000 for CPRD (1500), "
            "or to 200000 for events (1200)."
        ),
    ] = None,
    volume: Annotated[
        Literal["short", "real"],
        typer.Option(
            "--volume", "--notes", help="`real` is 80 kB a patient for MIMIC-III, and up to 13 kB for CPRD."
        ),
    ] = "short",
    seed: int = 0,
) -> None:
    """Write generated patients in the layout of a real release."""
    from clinrepro.settings import parse
    from clinrepro.synthetic.clinic import write_clinic
    from clinrepro.synthetic.cprd import write_extract
    from clinrepro.synthetic.mimic3 import write_hospital
    from clinrepro.synthetic.options import Clinic, Extract, Hospital

    given = {"seed": seed} | ({} if patients is None else {"patients": patients})
    made: Hospital | Extract | Clinic
    with plain_errors():
        if folder.exists() and any(folder.iterdir()):
            raise UserError(f"{folder} is not empty, and its files could be overwritten. Name a new folder.")
        if format == "mimic3":
            made = parse(Hospital, given | {"notes": volume}, "")
            write_hospital(made, folder)
        elif format == "events":
            if volume == "real":
                raise UserError("`--format events` has one volume. Set its size with `--patients`.")
            made = parse(Clinic, given, "")
            write_clinic(made, folder)
        else:
            made = parse(Extract, given | {"volume": volume, "layout": format.removeprefix("cprd_")}, "")
            write_extract(made, folder, treatments=True)
    print(f"Wrote {made.patients:,} generated patients to {folder}. Read them with `format: {format}`.")
    if format == "mimic3":
        print(f"For their codes' synonyms, add a source with `format: umls` and `path: {folder}`.")
        print(f"For rated terms, add one with `format: term_pairs` and `path: {folder / 'term_pairs.csv'}`.")
    if format == "events":
        files = f"`path: {folder / 'events.csv'}`, `patients: {folder / 'patients.csv'}`"
        print(f"Give that source {files} and `code_system: icd9cm`.")
