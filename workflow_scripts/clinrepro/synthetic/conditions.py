"""Made-up conditions, their Read- and ICD-shaped codes, and lists of them in CALIBER's layout."""

import csv
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clinrepro.synthetic.language import Ints, made_up_word

READ_EACH, ICD_EACH = 4, 3  # codes of one condition
OTHER_ICD = [f"Z{number // 10:02}.{number % 10}" for number in range(200)]
MALE, FEMALE = 1, 2
ALL_AGES, CHILDHOOD, OLD_AGE = range(3)


@dataclass(frozen=True)
class Conditions:
    names: list[str]
    chapter: Ints
    share: NDArray[np.float64]  # how common each is, before age and sex
    is_chronic: NDArray[np.bool_]
    ages: Ints
    only_sex: Ints  # or 0
    # A condition's codes lie together, in the conditions' order. The codes of no condition follow.
    read_codes: list[str]
    terms: list[str]
    icd_codes: list[str]


def _other_read_code(number: int) -> str:
    symbols = string.digits + string.ascii_letters
    return f"{number % 9 + 1}{''.join(symbols[number // 9 // 62**place % 62] for place in range(3))}.00"


def make_conditions(count: int, chapters: int, other_codes: int, random: np.random.Generator) -> Conditions:
    rank, chapter = np.divmod(np.arange(count), chapters)
    is_chronic = random.random(count) < 0.45
    ages = random.choice([ALL_AGES, CHILDHOOD, OLD_AGE], count, p=[0.55, 0.15, 0.3])
    # A chapter's first condition is open to both sexes, so that anyone can draw from any chapter.
    only_sex = random.choice([0, MALE, FEMALE], count, p=[0.82, 0.08, 0.1]) * (rank > 0)
    names = [
        f"{made_up_word(7919 * (number + 1)).title()} {'disease' if chronic else 'infection'}"
        for number, chronic in enumerate(is_chronic)
    ]
    stems = [f"{string.ascii_uppercase[c]}{r:02}" for c, r in zip(chapter, rank, strict=True)]
    read_codes = [f"{stem}{ending}" for stem in stems for ending in ("..00", "0.00", "z.00", "..11")]
    terms = [f"{name}{ending}" for name in names for ending in ("", ", mild", " NOS", " (Ménière type)")]
    # The first differs from a condition's code by its case alone.
    others = [read_codes[0].lower(), *map(_other_read_code, range(other_codes - 1))]
    terms += [f'Seen in "{made_up_word(number)} clinic' for number in range(other_codes)]
    icd_codes = [f"{stem}{ending}" for stem in stems for ending in (".0", ".9", "")] + OTHER_ICD
    share = 1 / (random.permutation(count) + 4)
    return Conditions(
        names, chapter, share, is_chronic, ages, only_sex, read_codes + others, terms, icd_codes
    )


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def write_lists(conditions: Conditions, medcodes: Ints, folder: Path) -> None:
    """`medcodes` numbers the Read codes. An ICD code is listed by its first three characters."""
    files, chapters = [], []
    for number, name in enumerate(conditions.names):
        primary, secondary = (f"{kind}_{name.split()[0].lower()}.csv" for kind in ("CPRD", "ICD"))
        files.append((name, primary, secondary, ""))
        chapters.append((name, f"Diseases of the {made_up_word(311 * conditions.chapter[number])} system"))
        category = f"Diagnosis of {name}"
        _write(
            folder / "primary_care" / primary,
            "Disease Readcode Medcode ReadcodeDescr Category",
            [
                (name, conditions.read_codes[code], f"{medcodes[code]}.0", conditions.terms[code], category)
                for code in range(number * READ_EACH, (number + 1) * READ_EACH)
            ],
        )
        _write(
            folder / "secondary_care" / secondary,
            "Disease ICD10code ICD10codeDescr Category",
            [(name, conditions.icd_codes[number * ICD_EACH][:3], name, category)],
        )
    _write(folder / "dictionary.csv", "phenotype CPRD ICD OPCS", files)
    _write(folder / "phenotype_categories_mapping.csv", "Phenotype Category", chapters)
