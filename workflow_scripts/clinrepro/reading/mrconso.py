"""Streams UMLS's MRCONSO.RRF, as any of its downloads holds it, and gives each ICD code its concept's names.

The file has no header and no quoting, and each row ends with `|`. The full release cuts it into gzipped
parts (MRCONSO.RRF.aa.gz) by size, so that a row can lie in two of them.
"""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from clinrepro.errors import UserError
from clinrepro.reading.contract import TEXT, Counts, table_of
from clinrepro.reading.release_csv import opened

BLOCK_BYTES = 2**23
THREAD_BYTES = 2**19  # also the longest row that is certain to be read; a string has at most 4,000 characters
CODES_AT_ONCE = 8000  # joining them all would double the memory
COLUMNS = "CUI LAT TS LUI STT SUI ISPREF AUI SAUI SCUI SDUI SAB TTY CODE STR SRL SUPPRESS CVF END"
USED = ["CUI", "LAT", "SAB", "TTY", "CODE", "STR"]
VOCABULARIES = {"ICD9CM": "icd9cm", "ICD10": "icd10", "ICD10CM": "icd10cm", "ICD10PCS": "icd10pcs"}  # by SAB
TITLE_TYPES = ["PS", "HS", "HT", "HX", "PX", "PT"]  # values of TTY, the best last
ARCHIVES = (".zip", ".nlm")
DOWNLOAD = "Download UMLS's 'MRCONSO.RRF' (umls-2024AA-mrconso.zip, or another year's) and name that file."


def files_among(names: Iterable[str]) -> list[str]:
    """The one whole file, or else its parts in order. Raises ValueError, with why, if they are not that."""
    found = [
        (re.fullmatch(r"mrconso\.rrf(?:\.(a[a-z]))?(\.gz)?", PurePath(n).name.lower()), n) for n in names
    ]
    # Where both forms lie side by side, the gzip is the one as released, and it carries a checksum.
    parts = {match[1] or "": name for match, name in sorted(found, key=lambda each: each[1]) if match}
    if len({PurePath(name).parent for match, name in found if match}) > 1:
        raise ValueError("holds more than one MRCONSO.RRF. Name one of them.")
    if "" in parts:
        return [parts[""]]
    if len(parts) == 1 or sorted(parts) != [f"a{chr(ord('a') + index)}" for index in range(len(parts))]:
        raise ValueError("lacks one of the parts of MRCONSO.RRF, which are .aa.gz, .ab.gz and so on.")
    return [parts[key] for key in sorted(parts)]


def _members(path: Path) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = files_among(archive.namelist())
            if not names and any(name.endswith(".nlm") for name in archive.namelist()):
                raise UserError(
                    f"{path} is the full release, with archives inside it. Unzip it and name the folder "
                    "that holds its .nlm files. Or download the much smaller 'MRCONSO.RRF' zip."
                )
            if not names:
                raise UserError(f"{path} holds no MRCONSO.RRF. {DOWNLOAD}")
            for name in names:
                with archive.open(name) as file:
                    yield from _chunks(igzip.open(file) if name.lower().endswith(".gz") else file)
    except ValueError as error:
        raise UserError(f"{path} {error}") from None
    except (zipfile.BadZipFile, EOFError, zlib.error, igzip.BadGzipFile, isal_zlib.error):
        raise UserError(f"{path} is cut off or is not a zip file. Download it again.") from None
    except RuntimeError:  # a password, or Windows's Deflate64
        raise UserError(f"{path} was packed in a way that cannot be read here. Unzip it first.") from None


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")


def _bytes(paths: Sequence[Path]) -> Iterator[bytes]:
    for path in paths:
        if path.suffix.lower() in ARCHIVES:
            yield from _members(path)
        else:
            with opened(path) as file:
                yield from _chunks(file)


def _fault(lines: bytes, path: Path, above: int, is_last: bool = False) -> UserError:
    for number, line in enumerate(lines.splitlines(), start=above + 1):
        place = f"{path}, line {number}"
        if line and (line.count(b"|") != COLUMNS.count(" ") or not line.endswith(b"|")):
            cause = "Is the file cut off?" if is_last else "Is the file damaged?"
            advice = f"It is not MRCONSO.RRF as released. {DOWNLOAD}" if number == 1 else cause
            return UserError(f"{place}: not 18 columns, each ended by '|'. {advice}")
        try:
            line.decode()
        except UnicodeError:
            return UserError(f"{place}: not UTF-8 text. Use the file as released.")
    return UserError(f"{path}: a row after line {above} cannot be read. Use the file as released.")


def _parse(lines: memoryview | bytes, path: Path, above: int, is_last: bool = False) -> pa.Table:
    try:
        return pyarrow.csv.read_csv(
            pa.py_buffer(lines),
            pyarrow.csv.ReadOptions(column_names=COLUMNS.split(), block_size=THREAD_BYTES),
            pyarrow.csv.ParseOptions(delimiter="|", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(USED, TEXT), include_columns=USED),
        )
    except pa.ArrowInvalid:  # Arrow's message quotes the row
        raise _fault(bytes(lines), path, above, is_last) from None


def rows(paths: Sequence[Path]) -> Iterator[pa.Table]:
    """The columns in use, a block at a time."""
    rest, above = b"", 0
    for chunk in _bytes(paths):
        block = rest + chunk
        end = block.rfind(b"\n") + 1
        if len(rest := block[end:]) > BLOCK_BYTES:
            raise _fault(block, paths[0], above)
        if end:
            yield _parse(memoryview(block)[:end], paths[0], above)
            above += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))  # bytes.count is slow
    if rest.strip():
        yield _parse(rest, paths[0], above, is_last=True)


def coded(table: pa.Table) -> pa.Table:
    """The rows that name an ICD code. A chapter or block is a range, such as 390-459.99."""
    table = table.filter(pc.is_in(table["SAB"], pa.array(list(VOCABULARIES))))
    return table.filter(pc.invert(pc.match_substring(table["CODE"], "-")))


def _english(table: pa.Table, concepts: pa.ChunkedArray) -> pa.Table:
    wanted = pc.and_(pc.is_in(table["CUI"], concepts), pc.equal(table["LAT"], "ENG"))
    return table.select(["CUI", "STR"]).filter(wanted)


def _gather(paths: Sequence[Path], counts: Counts) -> tuple[pa.Table, pa.Table]:
    """The rows of ICD codes, and the English names of their concepts.

    A release is sorted by concept, so one pass will do if each block's last concept is held over.
    """
    held = pa.schema(dict.fromkeys(USED, TEXT)).empty_table()
    codes, names, is_sorted = [held], [], True
    for block in rows(paths):
        counts["rows"] += len(block)
        codes.append(own := coded(block))
        table = pa.concat_tables([held, block])
        concepts = table["CUI"]
        is_sorted = is_sorted and not pc.any(pc.less(concepts[1:], concepts[:-1])).as_py()
        if is_sorted and len(table):
            last = pc.index(concepts, concepts[-1]).as_py()
            names.append(_english(table[:last], pa.concat_tables([coded(held), own])["CUI"]))
            held = table[last:]
    icd = pa.concat_tables(codes)
    if is_sorted:
        return icd, pa.concat_tables([*names, _english(held, coded(held)["CUI"])])
    wanted = pc.unique(icd["CUI"])
    return icd, pa.concat_tables(_english(block, wanted) for block in rows(paths))


def _last_of_each_code(table: pa.Table, column: str) -> pa.Table:
    last = table.group_by(["SAB", "CODE"], use_threads=False).aggregate([(column, "last")])
    return last.rename_columns({f"{column}_last": column})


def _part(table: pa.Table, is_title: bool) -> pa.Table:
    vocabularies = pa.array(VOCABULARIES.values()).take(
        pc.index_in(table["SAB"], pa.array(list(VOCABULARIES)))
    )
    is_titles = pa.repeat(is_title, len(table))
    return table_of(
        "synonyms", vocabulary=vocabularies, code=table["CODE"], text=table["STR"], is_title=is_titles
    )


def _places(column: pa.ChunkedArray, values: pa.Array) -> NDArray[np.int32]:
    return np.asarray(pc.index_in(column, values))


def synonyms(paths: Sequence[Path], counts: Counts) -> Iterator[pa.Table]:
    """Each code's title, and then all its names."""
    icd, names = _gather(paths, counts)
    rank = pc.fill_null(pc.index_in(icd["TTY"], pa.array(TITLE_TYPES)), -1)
    best_last = icd.take(pc.sort_indices(rank))
    titles = _last_of_each_code(best_last, "STR")
    counts["codes"] = len(titles)
    yield _part(titles, is_title=True)

    # ICD-9-CM follows the paper, where a code's last row decides its concept. ICD-10-CM also lists a code's
    # inclusion terms, each under a narrower concept: they are kept as names, and its title's concept is used.
    is_paper = pc.field("SAB") == "ICD9CM"
    later = best_last.filter(~is_paper)
    concepts = _last_of_each_code(pa.concat_tables([icd.filter(is_paper), later]), "CUI")
    keys, codes, known = ["SAB", "CODE", "STR"], pc.unique(icd["CODE"]), pc.unique(icd["CUI"])
    # As numbers, or each turn would hash every row's text again.
    turns, later_turns = (_places(each["CODE"], codes) // CODES_AT_ONCE for each in (concepts, later))
    owners, name_owners = (_places(each["CUI"], known) for each in (concepts, names))
    for turn in range(-(-len(codes) // CODES_AT_ONCE)):
        named = names.filter(np.isin(name_owners, owners[turns == turn], kind="table"))
        named = named.join(concepts.filter(turns == turn), "CUI", join_type="inner", use_threads=False)
        named = pa.concat_tables([named.select(keys), later.filter(later_turns == turn).select(keys)])
        distinct = named.group_by(keys, use_threads=False).aggregate([])
        counts["names"] += len(distinct)
        yield _part(distinct, is_title=False)
