"""Streams CPRD's text files: tab-separated, unquoted and Latin-1, plain, gzipped or inside a zip."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.csv
from isal import igzip, isal_zlib

from clinrepro.errors import UserError

BLOCK_BYTES, LINE_BYTES = 2**20, 2**16
BATCH_ROWS = 2**21  # each batch looks up its distinct codes anew, and there can be 100,000


class LockedError(UserError):
    """A member of a zip that only another program can unpack."""


@dataclass(frozen=True)
class Text:
    path: Path
    member: str = ""  # of a zip; not needed where it has only one

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @property
    def is_packed(self) -> bool:
        return self.path.suffix.lower() in (".zip", ".gz")


@contextmanager
def _unpacking(what: object) -> Iterator[None]:
    try:
        yield
    except (EOFError, zipfile.BadZipFile, igzip.BadGzipFile, zlib.error, isal_zlib.error):
        raise UserError(f"{what} is cut off or damaged. Download it again.") from None


def members(path: Path) -> list[str]:
    with _unpacking(path), zipfile.ZipFile(path) as archive:
        return [member.filename for member in archive.infolist() if not member.is_dir()]


@contextmanager
def _unzipped(text: Text) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(text.path) as archive:
        member = archive.getinfo(text.member or members(text.path)[0])
        try:
            file = archive.open(member)
        except RuntimeError:
            raise LockedError(
                f"{text} has a password, or is packed by a method such as Deflate64. Unpack it beside itself."
            ) from None
        if member.compress_type == zipfile.ZIP_DEFLATED:  # zlib would take as long as the parsing does
            vars(file)["_decompressor"] = isal_zlib.decompressobj(-zlib.MAX_WBITS)
        with file:
            yield file


@contextmanager
def opened(text: Text) -> Iterator[IO[bytes]]:
    with _unpacking(text), ExitStack() as stack:
        if text.path.suffix.lower() == ".zip":
            yield stack.enter_context(_unzipped(text))
        else:
            file = stack.enter_context(igzip.open(text.path) if text.is_packed else text.path.open("rb"))
            yield cast(IO[bytes], file)


def _names(text: Text, file: IO[bytes]) -> list[str]:
    line = file.readline(LINE_BYTES).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    if b"\r" in line:
        raise UserError(f"{text} ends its lines with CR alone. Use the file as delivered.")
    return [name.strip().lower() for name in line.decode("latin-1").split("\t")]


def _places(text: Text, names: list[str], columns: Sequence[str]) -> list[str]:
    """A column written `hes_e|hes_apc_e` has either name."""
    places = []
    for column in columns:
        if not (found := [name for name in column.split("|") if name in names]):
            raise UserError(
                f"{text} has no column {column.replace('|', ' or ')}. "
                "It should be as CPRD delivers it: a header, tabs between columns, and no quotes."
            )
        places.append(str(names.index(found[0])))
    return places


def has_column(text: Text, column: str) -> bool:
    with opened(text) as file:
        return column in _names(text, file)


def check(text: Text, columns: Sequence[str]) -> None:
    """Look at the header and, where no checksum guards the file, at its last line."""
    with opened(text) as file:
        names = _names(text, file)
    _places(text, names, columns)
    if not text.is_packed:
        with text.path.open("rb") as file:
            file.seek(max(0, file.seek(0, io.SEEK_END) - LINE_BYTES))
            last = file.read().rstrip(b"\r\n").rpartition(b"\n")[2]
        if last.count(b"\t") + 1 < len(names):
            raise UserError(f"{text} is cut off: its last line has fewer than {len(names)} columns.")


def _bad_line(text: Text, width: int) -> UserError:
    with opened(text) as file:
        for number, line in enumerate(iter(lambda: file.readline(LINE_BYTES), b""), start=1):
            if line.strip(b"\r\n") and (line.count(b"\t") + 1 != width or b"\r" in line.rstrip(b"\r\n")):
                return UserError(f"{text}, line {number:,}: not {width} columns. Is the file cut off?")
    return UserError(f"{text} has a line longer than {LINE_BYTES >> 10} KiB.")


def bad_value(text: Text, column: str, value: str, expected: str) -> UserError:
    """Finds the line again, so that reading need not keep count. The value itself is never shown."""
    with opened(text) as file:
        names = _names(text, file)
        place = int(_places(text, names, [column])[0])
        cells = (line.rstrip(b"\r\n").decode("latin-1").split("\t")[place : place + 1] for line in file)
        number = next(number for number, cell in enumerate(cells, start=2) if cell == [value])
    return UserError(f"{text}, line {number:,}, column {names[place]}: not {expected}.")


def _blocks(text: Text, columns: Sequence[str]) -> Generator[pa.Table, None, None]:
    """A block is parsed while it is in the processor's cache, and on this thread alone."""
    with opened(text) as file:
        names = _names(text, file)
        places = _places(text, names, columns)
        options = (
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(len(names))],
                use_threads=False,
                block_size=BLOCK_BYTES + LINE_BYTES,
            ),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()), include_columns=places, check_utf8=False
            ),
        )
        while block := file.read(BLOCK_BYTES) + file.readline(LINE_BYTES):
            if not block.isascii():
                block = block.decode("latin-1").encode()
            try:
                yield pyarrow.csv.read_csv(pa.BufferReader(block), *options).rename_columns(columns)
            except pa.ArrowInvalid:  # its message quotes the row
                raise _bad_line(text, len(names)) from None


def stream(text: Text, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yield the columns as written, in batches of about two million rows."""
    held, rows = [], 0
    for block in _blocks(text, columns):
        held.append(block)
        rows += len(block)
        if rows >= BATCH_ROWS:
            yield pa.concat_tables(held)
            held, rows = [], 0
    if rows:
        yield pa.concat_tables(held)


def start(text: Text, columns: Sequence[str]) -> pa.Table:
    """The first few thousand rows."""
    with closing(_blocks(text, columns)) as blocks:
        return next(blocks, pa.schema(dict.fromkeys(columns, pa.string())).empty_table())
