"""The names of the tables and columns that are read. CPRD GOLD and Aurum differ in little else."""

from dataclasses import dataclass

HES = ("hes_hosp", "hes_epi")  # in order of preference
ELIGIBLE = "hes_apc_e|hes_e"


@dataclass(frozen=True)
class Layout:
    name: str  # as its format ends
    title: str
    events: tuple[str, ...]  # tables, of which the first is required
    date: str
    code: str  # which the dictionary turns into a Read code
    read_code: str
    term: str
    acceptable: str
    left: str
    died: str
    has_pracid: bool  # in Patient

    @property
    def dictionary(self) -> str:
        return f"{self.name}_dictionary"

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """By table. Those of events are the patient, the date and the code."""
        practice = ["pracid"] if self.has_pracid else []
        return {
            "patient": ("patid", "gender", "yob", self.acceptable, self.left, self.died, *practice),
            "practice": ("pracid", "lcd"),
            "eligibility": ("patid", ELIGIBLE),
            self.dictionary: (self.code, self.read_code, self.term),
            **dict.fromkeys(self.events, ("patid", self.date, self.code)),
            "hes_hosp": ("patid", "admidate", "icd"),
            "hes_epi": ("patid", "epistart", "icd"),
        }
