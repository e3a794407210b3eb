"""The coded events of primary care and of linked HES. A batch's rows are only ever handled as numbers."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clinrepro.reading import cprd_text
from clinrepro.reading.contract import TEXT, Counts, Files, table_of
from clinrepro.reading.cprd_delivery import texts
from clinrepro.reading.cprd_layout import HES, Layout
from clinrepro.reading.cprd_text import Text
from clinrepro.reading.cprd_values import Calendar, Encoded, encoded, icd_codes, identifiers, read_codes

_DICTIONARY = pa.schema({"id": TEXT, "read": TEXT, "text": TEXT})


def _dictionary(layout: Layout, files: Files) -> pa.Table:
    tables = [_DICTIONARY.empty_table()]
    for text in texts(files)[layout.dictionary]:
        for rows in cprd_text.stream(text, layout.columns[layout.dictionary]):
            ids, codes, terms = rows.columns
            tables.append(
                pa.table([identifiers(text, layout.code, ids), read_codes(codes), terms], _DICTIONARY.names)
            )
    rows = pa.concat_tables(tables)
    return rows.filter(rows["id"].is_valid())


def _prefixed(system: str, codes: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(system, codes, "//")


def _primary_codes(layout: Layout, ids: pa.Array, read: pa.Array) -> pa.Array:
    return pc.coalesce(_prefixed("READ", read), _prefixed(layout.code.upper(), ids))


def _valid(values: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(values.is_valid().to_numpy(zero_copy_only=False))


def _repeated(places: NDArray[np.int32], values: pa.Array) -> pa.DictionaryArray:
    """Two spellings can have become one value, and Parquet wants neither that nor a null among them."""
    distinct = pc.dictionary_encode(values)
    if len(distinct.dictionary) < len(values):
        places = distinct.indices.fill_null(0).to_numpy().take(places)
    return pa.DictionaryArray.from_arrays(places, distinct.dictionary, safe=False)


class Converter:
    def __init__(self, layout: Layout, files: Files, counts: Counts) -> None:
        self._layout, self._counts, self._calendar = layout, counts, Calendar()
        self._known = _dictionary(layout, files).select(["id", "read"]).drop_null()

    def _codes(self, table: str, text: Text, column: pa.ChunkedArray) -> Encoded:
        places, written = encoded(column)
        if table in HES:
            self._counts["hes_rows"] += len(places)
            return places, _prefixed("ICD10", icd_codes(written))
        ids = identifiers(text, self._layout.code, written)
        used = self._known.filter(pc.is_in(self._known["id"], ids))  # spares hashing the whole dictionary
        read = used["read"].combine_chunks().take(pc.index_in(ids, used["id"]))
        self._counts["primary_care_rows"] += len(places)
        self._counts["primary_care_rows_with_read_code"] += int(np.count_nonzero(_valid(read).take(places)))
        return places, _primary_codes(self._layout, ids, read)

    def __call__(self, table: str, text: Text, rows: pa.Table) -> pa.Table:
        (patient, ids), (day, dates) = encoded(rows[0]), encoded(rows[1])
        ids, days = identifiers(text, "patid", ids), self._calendar(text, rows.column_names[1], dates)
        code, codes = self._codes(table, text, rows[2])
        whole = np.ones(len(rows), bool)
        for places, values in ((patient, ids), (day, days), (code, codes)):
            if values.null_count:
                whole &= _valid(values).take(places)
        patient, day, code = patient[whole], day[whole], code[whole]
        self._counts["diagnosis_events"] += len(day)
        self._counts["events_without_date_or_code"] += len(rows) - len(day)
        return table_of(
            "diagnoses",
            subject_id=_repeated(patient, ids),
            time=days.fill_null(0).take(day),
            code=_repeated(code, codes),
            kind=_repeated(np.zeros(len(day), np.int32), pa.array(["diagnosis"])),
        )


def event_texts(layout: Layout, files: Files) -> list[tuple[str, Text]]:
    tables = texts(files)
    return [(table, text) for table in (*layout.events, *HES) for text in tables[table]]


def read_diagnoses(layout: Layout, options: object, files: Files, counts: Counts) -> Iterator[pa.Table]:
    convert = Converter(layout, files, counts)
    counts.update(diagnosis_events=0, events_without_date_or_code=0)
    for table, text in event_texts(layout, files):
        for rows in cprd_text.stream(text, layout.columns[table]):
            yield convert(table, text, rows)


def read_diagnosis_names(layout: Layout, options: object, files: Files, counts: Counts) -> Iterator[pa.Table]:
    """A Read code that several of Aurum's ids share has the first one's term."""
    rows = _dictionary(layout, files)
    codes = _primary_codes(layout, rows["id"], rows["read"])
    first = pc.index_in(distinct := pc.unique(codes), codes)
    counts["dictionary_rows"] = len(rows)
    counts["dictionary_rows_without_read_code"] = rows["read"].null_count
    yield table_of("diagnosis_names", code=distinct, text=rows["text"].take(first))
