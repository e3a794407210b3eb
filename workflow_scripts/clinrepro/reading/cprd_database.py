"""A source for either of CPRD's databases: which files make its parts, and what is checked at planning."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from clinrepro.errors import UserError
from clinrepro.reading import cprd_delivery, cprd_diagnoses, cprd_patients, cprd_text
from clinrepro.reading.contract import Counts, Files, scatter
from clinrepro.reading.cprd_delivery import Entry, roles
from clinrepro.reading.cprd_layout import HES, Layout
from clinrepro.reading.cprd_text import Text
from clinrepro.reading.inspection import GENERATED_MARK, EventOptions, Inspection, UserPath

FORMAT_OF = {"clinical": "cprd_gold", "observation": "cprd_aurum"}  # both have a table named Referral
Parts = dict[str, dict[str, Path]]


class DeliveryOptions(EventOptions):
    # For files that do not lie under `path`.
    hes: UserPath | None = None  # a folder of linked data
    dictionary: UserPath | None = None  # the medical dictionary, or a folder that holds it


def _replaced(entries: list[Entry], tables: tuple[str, ...], found: list[Entry]) -> list[Entry]:
    kept = [entry for entry in entries if entry.table not in tables]
    return kept + [entry for entry in found if entry.table in (*tables, "eligibility")]


def _elsewhere(path: Path, tables: tuple[str, ...], what: str) -> list[Entry]:
    found = cprd_delivery.find(path)
    if not any(entry.table in tables for entry in found):
        raise UserError(f"{path} holds no {what}.")
    return found


class Database:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.readers = {
            "patients": partial(cprd_patients.read_patients, layout),
            "diagnoses": partial(cprd_diagnoses.read_diagnoses, layout),
            "diagnosis_names": partial(cprd_diagnoses.read_diagnosis_names, layout),
        }
        self.generated = self._describe({"mark", *layout.columns}, patients=0)

    def _needed(self, entries: list[Entry]) -> list[Entry]:
        hes = [table for table in HES if any(entry.table == table for entry in entries)][:1]
        unused = {*HES} - {*hes} if hes else {"eligibility"}
        tables = self._layout.columns.keys() - unused
        return [entry for entry in entries if entry.table in tables]

    def _parts(self, entries: list[Entry], mark: Path | None, deal: Callable[..., Parts]) -> Parts:
        patients = roles(entries, ["patient", "practice", "eligibility"]) | ({"mark": mark} if mark else {})
        dictionary = roles(entries, [self._layout.dictionary])
        diagnoses = deal("diagnoses", roles(entries, [*self._layout.events, *HES]), dictionary)
        return {"patients": patients} | diagnoses | ({"diagnosis_names": dictionary} if dictionary else {})

    def parts_of(self, paths: list[Path]) -> Parts:
        """The parts of files that need not exist yet."""
        entries = [entry for path in paths for entry in cprd_delivery.named(path.name, Text(path))]
        mark = next((path for path in paths if path.name == GENERATED_MARK), None)
        return self._parts(self._needed(entries), mark, lambda part, files, shared: {part: shared | files})

    def _check_database(self, entries: list[Entry], path: Path) -> None:
        title, events, tables = self._layout.title, self._layout.events[0], {entry.table for entry in entries}
        for entry in entries:
            if entry.table in FORMAT_OF and entry.table != events:
                advice = f"Use `format: {FORMAT_OF[entry.table]}`."
                if events in tables:
                    advice = "Give each database a folder and a source of its own."
                raise UserError(f"{entry.text} is not a table of {title}. {advice}")
        for table in ("patient", events):
            if table not in tables:
                raise UserError(
                    f"{path} holds no file such as study_Extract_{table.title()}_001.txt, .zip or .txt.gz. "
                    f"Is it a delivery of {title}?"
                )

    def locate(self, options: DeliveryOptions) -> Parts:
        entries, dictionary = cprd_delivery.find(options.path), (self._layout.dictionary,)
        self._check_database(entries, options.path)
        if options.hes:
            found = _elsewhere(options.hes, HES, "hes_diagnosis_hosp or hes_diagnosis_epi")
            entries = _replaced(entries, HES, found)
        if path := options.dictionary:
            if path.is_file() and path.suffix.lower() != ".zip":  # whatever its name
                found = [Entry(self._layout.dictionary, "", Text(path))]
            else:
                found = _elsewhere(path, dictionary, f"medical dictionary of {self._layout.title}")
            entries = _replaced(entries, dictionary, found)
        entries = cprd_delivery.without_copies(self._needed(entries))
        cprd_delivery.check_numbers(entries)
        mark = options.path / GENERATED_MARK
        return self._parts(entries, mark if mark.is_file() else None, scatter)

    def _describe(self, tables: set[str], patients: int) -> Inspection:
        layout, hes, generated = self._layout, not tables.isdisjoint(HES), "mark" in tables
        remarks = []
        if not hes:
            remarks.append("No linked HES diagnoses were given, so visits are those of primary care alone.")
        elif "eligibility" not in tables:
            remarks.append("No linkage eligibility file was given, so patients with no link to HES are kept.")
        if "practice" not in tables:
            remarks.append("No Practice file was given, so follow-up does not end at the last collection.")
        name = f"generated records in {layout.title}'s layout" if generated else layout.title
        system = "READ" if layout.dictionary in tables else layout.code.upper()
        return Inspection(
            f"{name} with linked HES" if hes else name,
            generated=generated,
            patients=patients,
            code_systems=[system, "ICD10"] if hes else [system],
            groups="caliber",
            remarks=remarks,
        )

    def inspect(self, options: DeliveryOptions, files: Files) -> Inspection:
        """Reads the small tables whole, and the start and end of the large ones."""
        layout, tables = self._layout, cprd_delivery.texts(files)
        given = set(tables)
        for table, columns in layout.columns.items():
            for text in tables[table]:
                cprd_text.check(text, columns)
        convert = cprd_diagnoses.Converter(layout, files, Counts())
        for table, text in cprd_diagnoses.event_texts(layout, files):
            convert(table, text, cprd_text.start(text, layout.columns[table]))
        cprd_patients.last_collections(layout, tables["practice"])
        if not (patients := sum(map(len, cprd_patients.listed(layout, tables["patient"])))):
            raise UserError(f"{tables['patient'][0]} is a header alone.")
        return self._describe(given, patients)
