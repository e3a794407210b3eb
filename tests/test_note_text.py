import csv
import random
from datetime import datetime
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from benchmarks.notes import invented_notes, run_step, write_bert, write_part
from benchmarks.plain_notes import plain_chunks, plain_clean, plain_english, plain_sentences
from clinrepro.jobs import read_json
from clinrepro.steps.chunk_notes import chunk_notes
from clinrepro.steps.split_sentences import split_sentences
from clinrepro.steps.tokenise_text import tokenise_text
from clinrepro.text.note_cleaner import clean
from clinrepro.text.passages import Passages

PIECES = [
    *" \n\r\t\u00a0\x1c\x85\u2028\u200b[]..--_=:;1٣²İΣ",
    *["\r\n", ". ", "12", "345", "37.5", "Dr", "dr.", "M.", "D.", "ΟΔΟΣ", "Admission", "discharge", " date:"],
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("clinrepro.text.note_files.NOTES_AT_ONCE", 7)
    monkeypatch.setattr("clinrepro.text.runs.TOKENS_AT_ONCE", 50)
    monkeypatch.setattr("clinrepro.text.sentences.WORDS_AT_ONCE", 50)
    monkeypatch.setattr("clinrepro.steps.tokenise_text.WORDS_AT_ONCE", 50)


@pytest.fixture(scope="module")
def english():
    return plain_english()


def cleaned(notes, whole_decimals):
    return clean(pa.array(notes, pa.string()), whole_decimals).to_pylist()


def ids_of(job):
    text = Passages.load(job)
    passages = [text.ids[start:end].tolist() for start, end in pairwise(text.bounds)]
    return [passages[start:end] for start, end in pairwise(text.firsts)]


def passages_of(job):
    words = read_json(job.output("words"))
    return [[" ".join(words[each] for each in passage) for passage in document] for document in ids_of(job)]


def sentences_job(folder, notes, whole_decimals=True):
    ids = [f"n{row}" for row in range(len(notes))]
    write_part(folder, "notes", [{"id": ids, "subject_id": ids[::-1], "text": notes}] if notes else [])
    return run_step(folder, split_sentences, "text", {"whole_decimals": whole_decimals}, notes="notes")


def test_the_released_cleaning_gives_the_authors_words(authors):
    expected = [" ".join(case["clinicalbert"].split()) for case in authors["text"]]

    assert cleaned([case["text"] for case in authors["text"]], False) == expected


@given(notes=st.lists(texts, max_size=8), whole_decimals=st.booleans())
def test_cleaning_equals_the_plain_recipe(notes, whole_decimals):
    expected = [" ".join(plain_clean(note, whole_decimals)) for note in notes]

    assert cleaned(notes, whole_decimals) == expected


def test_lower_case_and_white_space_are_pythons():
    note = "a".join(map(chr, range(0x3100))).replace("[", "") + " ΟΔΟΣ admission\r\ndate: admission\ndate:"

    assert cleaned([note], False) == [" ".join(plain_clean(note))]
    assert cleaned([note[:250]], False) == [" ".join(plain_clean(note[:250]))]  # ASCII alone


@pytest.mark.parametrize(
    ("note", "released", "whole"),
    [
        ("Temp 37.5, gave 0.25mg", "temp 5, gave 25mg", "temp 37.5, gave 0.25mg"),
        ("CABG in 2005. Well since", "cabg in well since", "cabg in 2005. well since"),
        ("Temp 37.5. Pain 7. Low B12.", "temp pain low b", "temp 37.5. pain 7. low b12."),
        ("1. Rest\r\n  2. Ice\n10.Heat", "rest ice heat", "rest ice heat"),
        ("Plan: 1. Rest. 2. Ice; 3. 5 mg", "plan: rest. ice; 5 mg", "plan: rest. ice; 5 mg"),
        ("Age: 72. Dose\n2.5 mg since\n2005.", "age: dose 5 mg since", "age: 72. dose 2.5 mg since 2005."),
        (None, "", ""),
    ],
)
def test_whole_decimals_loses_only_list_markers(note, released, whole):
    assert cleaned([note], False) + cleaned([note], True) == [released, whole]


def test_sentences_by_hand(tmp_path):
    notes = [
        "No. She was seen by Dr. [**Name 7**] at 9 a.m. today. Nineteen characters. Exactly twenty long.",
        "",
        'Nineteen character. Nineteen character. He said "it hurts here." - (Fever came later on) ?sepsis of the line.',  # noqa: E501
        "- then a note that begins with a dash",
    ]
    job = sentences_job(tmp_path, notes)

    assert passages_of(job) == [
        ["no.", "she was seen by doctor at 9 a.m. today.", "nineteen characters.", "exactly twenty long."],
        [],
        [
            "nineteen character. nineteen character.",
            'he said "it hurts here." -',
            "(fever came later on)",
            "?sepsis of the line.",
        ],
        ["- then a note that begins with a dash"],
    ]
    assert pq.read_table(job.output("documents")).to_pydict() == {
        "id": ["n0", "n1", "n2", "n3"],
        "subject_id": ["n3", "n2", "n1", "n0"],
    }


def assert_spacys_sentences(folder, english, notes):
    expected = [plain_sentences(doc) for doc in english.pipe(cleaned(notes, True))]
    assert passages_of(sentences_job(folder, notes)) == expected


def test_sentences_are_spacys_on_awkward_text(tmp_path, english):
    rng = random.Random(0)
    pieces = [*"      ..?!。()\"'-,:/*+%", "...", "e.g.", "a.m.", "vs.", "p.o", "37.5", "mg", "can't", ":)"]
    pieces += ["unremarkable", "electrocardiographically"] * 3
    notes = ["".join(rng.choices(pieces, k=rng.randrange(80))) for _ in range(200)]

    assert_spacys_sentences(tmp_path, english, notes)
    assert all(english.vocab[stop].is_punct for stop in english.get_pipe("sentencizer").punct_chars)


def test_sentences_are_spacys_on_real_text(tmp_path, english, open_data):
    with (open_data / "codiesp/notes.csv").open(encoding="utf-8", newline="") as file:
        notes = [row["text"] for row in csv.DictReader(file)]

    assert_spacys_sentences(tmp_path, english, notes[::10])


def test_a_note_or_a_word_past_spacys_limit_is_split(tmp_path, english):
    sentence, word = "the wound was clean and dry.", "!" * (english.max_length + 1)
    job = sentences_job(tmp_path, [f"{sentence} " * 40_000, f"ouch{word} {sentence}"])

    assert passages_of(job) == [[sentence] * 40_000, [f"ouch{word}", sentence]]


def at(day, clock="00:00"):
    return datetime.fromisoformat(f"2141-03-{day:02}T{clock}")


def note(stay, time, serial, word, written=None, words=11):
    row = {"id": stay, "time": time, "serial": serial, "text": f"{word} " * words}
    return row | {"written": written or time}


def chunks_job(folder, windows, summaries=None, others=None, **settings):
    """Everyone is admitted late on the 10th, so that two days end as the 12th begins."""
    stays = {"visit_id": ["a", "b", "born"], "start": [at(10, "23:30")] * 3, "is_birth": [False, None, True]}
    stays |= {"end": [at(16, "09:00")] * 3, "subject_id": ["A", "B", "C"]}
    write_part(folder, "visits", [stays])
    needs = {"visits": "visits"}
    for part, rows in {"notes": summaries, "other_notes": others}.items():
        if rows is not None:
            write_part(folder, part, [pa.Table.from_pylist(rows).to_pydict()] if rows else [])
            needs[part] = part
    settings = {"chunk_words": 318, "as_released": False, "whole_decimals": True} | settings
    return run_step(folder, chunk_notes, "text", settings | {"windows": windows}, **needs)


def chunks_of(job):
    documents = pq.read_table(job.output("documents")).to_pydict()
    return dict(zip(zip(documents["id"], documents["window"], strict=True), passages_of(job), strict=True))


def notes_in(job):
    return {key: list(dict.fromkeys(" ".join(chunks).split())) for key, chunks in chunks_of(job).items()}


def test_chunks_have_the_authors_sizes(tmp_path, authors):
    for case in authors["clinicalbert_chunks"]["cases"]:
        job = chunks_job(tmp_path, [0], [note("a", at(15), 1, "word", words=case["words"])])

        sizes = [[len(chunk) for chunk in document] for document in ids_of(job)]
        assert sizes == ([case["chunks"]] if case["chunks"] else [])


def test_discharge_takes_the_last_summary(tmp_path):
    summaries = [
        note("b", at(15), 10, "addendum"),
        note("a", at(16), 1, "latest"),
        note("b", at(15), 9, "report"),
        note("a", at(15), 2, "earlier"),
        note("a", None, 3, "undated"),
        note("born", at(15), 4, "baby"),
        note("unknown", at(15), 5, "stray"),
    ]
    job = chunks_job(tmp_path, [0], summaries)

    assert notes_in(job) == {("a", 0): ["latest"], ("b", 0): ["addendum"]}
    assert [job.results[key] for key in ("stays", "notes", "chunks")] == [2, 2, 2]
    assert job.results["left_out"] == {
        "notes of no known stay": 1,
        "notes of newborns": 1,
        "summaries before a stay's last": 3,
    }


def test_a_summary_from_after_discharge_or_of_another_patient_is_read_only_as_released(tmp_path):
    summaries = [
        note("a", at(16, "23:00"), 1, "report") | {"subject_id": "A"},
        note("a", at(17), 2, "readmitted") | {"subject_id": "A"},
        note("b", at(15), 3, "report") | {"subject_id": "B"},
        note("b", at(15), 4, "misfiled") | {"subject_id": "A"},
    ]

    corrected, released = (
        notes_in(chunks_job(tmp_path, [0], summaries, as_released=each)) for each in (False, True)
    )

    assert corrected == {("a", 0): ["report"], ("b", 0): ["report"]}
    assert released == {("a", 0): ["readmitted"], ("b", 0): ["misfiled"]}


def test_mimic4s_placeholder_goes_whole_unless_cleaned_as_released():
    assert [cleaned(["Mr. ___ is ___."], whole) for whole in (True, False)] == [["mr. is ."], ["mr. _ is _."]]


LAST_MOMENT = "23:59:59.999999"
EARLY = [
    note("a", at(11, LAST_MOMENT), 1, "[last"),
    note("b", at(12, "08:00"), 2, "third"),
    note("a", at(10, "23:45"), 4, "tie"),
    note("a", at(12), 5, "midnight]"),
    note("a", at(10, "23:45"), 3, "first", written=at(11, LAST_MOMENT)),
    note("a", at(11, "09:00"), 6, "backdated", written=at(12)),
    note("a", at(9), 7, "before"),
]
LATE = [
    note("a", at(13), 8, "late]"),
    note("a", at(10, "23:40"), 9, "[hindsight", written=at(13)),
    note("b", at(11), 10, "hindsight", written=at(20)),
    note("b", None, 11, "undated"),
]


def test_a_window_closes_at_midnight(tmp_path):
    assert notes_in(chunks_job(tmp_path, [2, 3], others=EARLY)) == {
        ("a", 2): ["before", "first", "tie", "[last"],
        ("a", 3): ["before", "first", "tie", "backdated", "[last", "midnight]"],
        ("b", 3): ["third"],
    }


def test_notes_charted_or_stored_after_a_window_change_nothing(tmp_path):
    def files(job):
        return [job.output(name).read_bytes() for name in ("ids", "index", "words", "documents")]

    before = files(chunks_job(tmp_path, [2, 3], others=EARLY))
    job = chunks_job(tmp_path, [2, 3], others=LATE + EARLY[:3] + LATE + EARLY[3:])

    assert files(job) == before
    assert job.results["left_out"] == {
        "notes with no date, or of a stay with none": 2,
        "notes dated after day 3 of the stay": 2,
        "notes written after day 3 of the stay": 4,
    }


def test_as_released_goes_by_the_chart_date_and_takes_summaries(tmp_path):
    summaries = [note("b", at(11), 12, "summary"), note("a", at(12), 13, "longer")]

    assert notes_in(chunks_job(tmp_path, [2], summaries, EARLY + LATE, as_released=True)) == {
        ("a", 2): ["before", "[hindsight", "first", "tie", "backdated", "[last"],
        ("b", 2): ["hindsight", "summary"],
    }


def test_chunks_run_across_notes_in_any_file_order(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        note(
            str(rng.choice(["a", "b"])),
            at(int(rng.integers(10, 15))),
            serial,
            text[: rng.integers(90)],
            words=1,
        )
        for serial, text in enumerate(invented_notes(rng, 120, 20))
    ]
    job = chunks_job(tmp_path, [1, 2, 3], others=rng.permutation(rows).tolist(), chunk_words=25)

    def plainly(stay, days):
        own = [row for row in rows if row["id"] == stay and row["time"] < at(10 + days)]
        own.sort(key=lambda row: row["time"])
        return plain_chunks([word for row in own for word in plain_clean(row["text"], True)], 25)

    assert chunks_of(job) == {(stay, days): plainly(stay, days) for stay in "ab" for days in (1, 2, 3)}


def test_subwords_equal_those_of_whole_passages(tmp_path):
    notes = [
        *invented_notes(np.random.default_rng(0), 10, 60),
        "",
        "\u200b",
        f"Ménière's 肺炎 \u0301a {'x' * 101}",
    ]
    text, path = sentences_job(tmp_path, notes), write_bert(tmp_path, ["meniere", "dafa"])
    job = run_step(tmp_path, tokenise_text, "tokens", {}, text="text", bert="bert")

    tokeniser = Tokenizer.from_file(str(path))
    expected = [
        [tokeniser.encode(passage, add_special_tokens=False).ids for passage in document]
        for document in passages_of(text)
    ]
    assert ids_of(job) == expected
    assert read_json(job.output("words")) == []


def test_text_that_spells_a_special_token_stays_text(tmp_path):
    sentences_job(tmp_path, ["<sep>"])
    path = write_bert(tmp_path, ["sep"])
    tokeniser = Tokenizer.from_file(str(path))
    tokeniser.add_special_tokens(["<sep>"])
    tokeniser.save(str(path))
    job = run_step(tmp_path, tokenise_text, "tokens", {}, text="text", bert="bert")

    assert ids_of(job) == [[[tokeniser.token_to_id(token) for token in ("<", "sep", ">")]]]


def test_plain_words_drop_punctuation_and_bare_numbers(tmp_path):
    sentences_job(tmp_path, ["Follow-up of B12, at 37.5 today. 128/76 128/76 128/76", "", "Up today"])
    job = run_step(tmp_path, tokenise_text, "tokens", {}, text="text")

    assert passages_of(job) == [["follow up of b12 at today", ""], [], ["up today"]]
    assert job.results == {"tokens": 8, "passages": 3, "words": 6}


def test_a_source_with_no_notes_gives_no_documents(tmp_path):
    assert ids_of(sentences_job(tmp_path, [])) == []
    assert chunks_of(chunks_job(tmp_path, [2, 3], others=[])) == {}
    assert ids_of(run_step(tmp_path, tokenise_text, "tokens", {}, text="text")) == []
