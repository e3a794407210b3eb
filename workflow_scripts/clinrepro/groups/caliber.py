"""CALIBER's conditions (Kuan et al. 2019), from a folder of its lists or from their archive."""

import csv
import io
import re
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from http.client import HTTPException
from importlib.resources.abc import Traversable
from pathlib import Path

from clinrepro.errors import UserError
from clinrepro.groups.code_map import CodeMap
from clinrepro.jobs import Job

ADDRESS = (
    "https://github.com/spiros/chronological-map-phenotypes/archive/"
    "f4f614fc88c66aa2f0c52802f62b3dfe12ebdec2.zip"
)
CONTENT_DIGEST = "d4a1dbdf34579dfc"  # of the lists as read, since GitHub does not promise an archive's bytes
SYSTEMS = ("READ", "MEDCODE", "ICD10", "ICD10CM")
MAX_BYTES = 2**27  # of the archive, and of the lists in it, which take 2 MB
REMEDY = (
    f"On any machine with internet access, download {ADDRESS}. Copy it here, unpack it, and give the "
    "source `groups: FOLDER`, naming the folder that holds dictionary.csv."
)

_READ = re.compile(r"([0-9A-Za-z.]{7})(?:\.0)?|(\d{4})(?:\.0)?")
_MEDCODE = re.compile(r"(\d+)(?:\.0)?")
_ICD10 = re.compile(r"([A-Z]\d\d)\.?(?:X|(\d{0,2}))")


def _rows(file: Traversable, *columns: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its values in those columns."""
    if not file.is_file():
        raise UserError(f"{file} is missing.")
    try:
        reader = csv.DictReader(io.StringIO(file.read_text("utf-8-sig")), restval="", strict=True)
        for column in columns:
            if column not in (reader.fieldnames or ()):
                raise UserError(f"{file} has no column '{column}' in a comma-separated first line.")
        for row in reader:
            if any(values := [row[column].strip() for column in columns]):
                yield f"{file}, line {reader.line_num}", values
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text.") from None
    except csv.Error:
        raise UserError(
            f"{file}, line {reader.line_num + 1}: a quote is not closed or not doubled."
        ) from None


def _parts(shape: re.Pattern[str], value: str, place: str, column: str) -> tuple[str, ...]:
    if not (match := shape.fullmatch(value)):
        raise UserError(f"{place}: the value under '{column}' is not such a code.")
    return match.groups("")


def _primary_care(file: Traversable) -> Iterator[str]:
    for place, (read, medcode) in _rows(file, "Readcode", "Medcode"):
        # The published lists once held codes as numbers: 7739300 became 7739300.0, and 6624.00 became 6624.
        if read:
            whole, cut = _parts(_READ, read, place, "Readcode")
            yield f"READ//{whole or cut + '.00'}"
        if medcode:
            yield f"MEDCODE//{_parts(_MEDCODE, medcode, place, 'Medcode')[0]}"


def _secondary_care(file: Traversable) -> Iterator[str]:
    for place, (code,) in _rows(file, "ICD10code"):
        prefix = "".join(_parts(_ICD10, code, place, "ICD10code"))
        yield from (f"ICD10//{prefix}", f"ICD10CM//{prefix}")


def find_root(folder: Traversable) -> Traversable:
    """The archive, and so a folder that it was unpacked into, has the lists one level down."""
    for root in (folder, *sorted(folder.iterdir(), key=lambda child: child.name)):
        if root.is_dir() and (root / "dictionary.csv").is_file():
            return root
    raise UserError(f"{folder} holds no dictionary.csv, so it is not a folder of CALIBER's lists.")


def read_lists(folder: Traversable) -> CodeMap:
    root = find_root(folder)
    categories = _rows(root / "phenotype_categories_mapping.csv", "Phenotype", "Category")
    chapters = {name: chapter for _, (name, chapter) in categories}
    codes, prefixes = list[tuple[str, str]](), list[tuple[str, str]]()
    for place, (name, primary, secondary) in _rows(root / "dictionary.csv", "phenotype", "CPRD", "ICD"):
        if not name:
            raise UserError(f"{place}: 'phenotype' is empty.")
        if primary:
            codes += ((code, name) for code in _primary_care(root / "primary_care" / primary))
        if secondary:
            prefixes += ((code, name) for code in _secondary_care(root / "secondary_care" / secondary))
    if not codes and not prefixes:
        raise UserError(f"{root / 'dictionary.csv'} names no list that holds a code.")
    return CodeMap.of({name: chapters.get(name, "") for _, name in codes + prefixes}, codes, prefixes)


def _fetch(address: str) -> bytes:
    try:
        with urllib.request.urlopen(address, timeout=30) as response:
            return bytes(response.read(MAX_BYTES + 1))
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"could not download CALIBER's lists from {address} ({error}).") from None


def _read_archive(address: str) -> CodeMap:
    content = _fetch(address)
    too_large = UserError(f"{address} holds over {MAX_BYTES >> 20} MB, so it is not CALIBER's archive.")
    if len(content) > MAX_BYTES:
        raise too_large
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(file.file_size for file in archive.filelist if file.filename.endswith(".csv")) > MAX_BYTES:
                raise too_large
            archive.filename = address  # for messages
            return read_lists(zipfile.Path(archive))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        raise UserError(f"{address} gave no whole zip archive. A proxy may have answered instead.") from None


def download(address: str) -> CodeMap:
    try:
        code_map = _read_archive(address)
        if code_map.digest() != CONTENT_DIGEST:
            raise UserError(f"the lists in {address} do not match their checksum.")
    except UserError as error:
        raise UserError(f"{error} {REMEDY}") from None
    return code_map


def build(job: Job) -> CodeMap:
    return read_lists(Path(job.files["path"])) if "path" in job.files else download(job.files["address"])
