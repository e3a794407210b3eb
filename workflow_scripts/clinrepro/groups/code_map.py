"""Which conditions each SYSTEM//code stands for. Every kind of code group is saved in this one form."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from clinrepro.groups.chapters import chapter_of_code
from clinrepro.jobs import Json, digest, read_json, write_json

CATEGORY = 3  # the characters in an ICD category, above which no code inherits


def key_of(code: str) -> str:
    """ICD-10 loses its dot. ICD-9 keeps it, as it alone tells procedure 01.17 from diagnosis 011.7."""
    if not code.startswith("ICD10"):
        return code
    key = code.replace(".", "")
    # The NHS pads an undivided category with X.
    return key.removesuffix("X") if key.startswith("ICD10//") and len(key) == len("ICD10//N23X") else key


def _seventh_character(key: str) -> str:
    return key[len("ICD10CM//") + 6 :]


@dataclass(frozen=True)
class CodeMap:
    chapters: dict[str, str] = field(default_factory=dict)  # every group -> its chapter, or ""
    codes: dict[str, list[int]] = field(default_factory=dict)  # key -> positions in `chapters`; sorted by key
    prefixes: dict[str, list[int]] = field(default_factory=dict)  # the same, for all codes that begin so
    inherits: bool = False  # whether an unlisted ICD code takes the groups that its relatives agree on
    is_identity: bool = False

    @classmethod
    def of(
        cls,
        chapters: Mapping[str, str],
        codes: Iterable[tuple[str, str]],
        prefixes: Iterable[tuple[str, str]] = (),
        inherits: bool = False,
    ) -> "CodeMap":
        """From pairs of SYSTEM//code and group, whose order and repeats leave no trace."""
        positions = {group: position for position, group in enumerate(sorted(chapters))}

        def table(pairs: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
            found: dict[str, list[int]] = {}
            keyed = sorted((key_of(code), positions[group]) for code, group in pairs)
            for key, position in dict.fromkeys(keyed):  # a set would undo the order that most lists have
                found.setdefault(key, []).append(position)
            return found

        return cls({group: chapters[group] for group in positions}, table(codes), table(prefixes), inherits)

    @classmethod
    def load(cls, path: Path | str) -> "CodeMap":
        return cls(**read_json(path))

    def save(self, path: Path) -> None:
        write_json(path, self._content())

    def digest(self) -> str:
        return digest(self._content())

    def _content(self) -> Json:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def groups_of(self, code: str) -> tuple[str, ...]:
        """In alphabetical order, and empty where the code is in no group."""
        if self.is_identity:
            return (code,)
        key = key_of(code)
        found = set(self.codes.get(key, ()))
        for length in self._prefix_lengths.get(key.partition("//")[0], ()):
            found.update(self.prefixes.get(key[:length], ()))
        if self.inherits and not found:
            found = self._inherited(key)
        return tuple(self._names[position] for position in sorted(found)) if found else ()

    def chapter_of(self, group: str) -> str:
        return chapter_of_code(group) if self.is_identity else self.chapters.get(group, "")

    @cached_property
    def _names(self) -> list[str]:
        return list(self.chapters)

    @cached_property
    def _prefix_lengths(self) -> dict[str, set[int]]:
        lengths: dict[str, set[int]] = {}  # by system
        for prefix in self.prefixes:
            lengths.setdefault(prefix.partition("//")[0], set()).add(len(prefix))
        return lengths

    @cached_property
    def _keys(self) -> list[str]:
        return list(self.codes)

    def _inherited(self, key: str) -> set[int]:
        """The groups common to all listed codes under the nearest ancestor that has any."""
        system, _, code = key.partition("//")
        for end in range(len(code), CATEGORY - 1, -1):
            ancestor = f"{system}//{code[:end]}"
            below = self._keys[bisect_left(self._keys, ancestor) : bisect_left(self._keys, ancestor + "~")]
            if below:
                # An injury's first encounter (A), its aftercare and its sequelae lie in different groups.
                encounters = ("", _seventh_character(key) or "A")
                alike = [other for other in below if _seventh_character(other) in encounters] or below
                return set.intersection(*(set(self.codes[other]) for other in alike))
        return set()
