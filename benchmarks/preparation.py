"""Extraction, cleaning and CBOW, on generated files. Imports are outside the timings for every contender."""

import contextlib
import importlib
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import compare, median_seconds

COLUMNS = ["SUBJECT_ID", "HADM_ID", "CATEGORY", "ISERROR", "TEXT"]


def _job(step, folder, names, settings, outputs, needs=None, files=None):
    from clinrepro.jobs import Job

    outputs = {name: str(folder / file) for name, file in outputs.items()}
    return Job(step, names, settings, "", needs or {}, "", "", "", outputs, files=files or {})


def _rows(path):
    import pyarrow.parquet as pq

    return pq.read_metadata(path).num_rows


def extract_ours(folder):
    from clinrepro.steps.read_source import read_source

    for module in ("clinrepro.sources.mimic3", "pandas"):
        importlib.import_module(module)
    files = {"NOTEEVENTS": str(folder / "NOTEEVENTS.csv.gz")}
    settings = {"format": "mimic3", "options": {}}
    job = _job("read_source", folder, {"part": "notes"}, settings, {"table": "ours.parquet"}, files=files)
    return median_seconds(lambda: read_source(job), 3), _rows(folder / "ours.parquet")


def extract_pandas(folder):
    import pandas as pd

    def work():
        notes = pd.read_csv(folder / "NOTEEVENTS.csv.gz", usecols=COLUMNS)
        wanted = (notes.CATEGORY == "Discharge summary") & notes.ISERROR.isna() & notes.HADM_ID.notna()
        notes[wanted].to_parquet(folder / "pandas.parquet")

    return median_seconds(work, 3), _rows(folder / "pandas.parquet")


def extract_polars(folder):
    import polars as pl

    def work():
        notes = pl.scan_csv(folder / "NOTEEVENTS.csv.gz", infer_schema=False).select(COLUMNS)
        wanted = (
            (pl.col.CATEGORY == "Discharge summary") & pl.col.ISERROR.is_null() & pl.col.HADM_ID.is_not_null()
        )
        notes.filter(wanted).sink_parquet(folder / "polars.parquet", compression="lz4")

    return median_seconds(work, 3), _rows(folder / "polars.parquet")


def _summaries(folder, count):
    import pyarrow.parquet as pq

    return next(pq.ParquetFile(folder / "ours.parquet").iter_batches(count, columns=["text"]))["text"]


def clean_ours(folder, count):
    from clinrepro.text.cleaners import transicd
    from clinrepro.text.cleaning import Tokeniser

    notes, tokens = _summaries(folder, count), []

    def work():
        transicd._stem.cache_clear()
        tokenise = Tokeniser(transicd)
        tokens.append(
            sum(len(tokenise(notes[start : start + 1000]).ids) for start in range(0, len(notes), 1000))
        )

    return median_seconds(work, 3), tokens[0]


def clean_plainly(remember, folder, count):
    from functools import cache

    from nltk.stem import SnowballStemmer

    from benchmarks.plain_text import plain_transicd
    from clinrepro.text.cleaners.transicd import _STOP_WORDS

    notes, tokens = _summaries(folder, count).to_pylist(), []
    stem = cache(SnowballStemmer("english").stem) if remember else SnowballStemmer("english").stem
    seconds = median_seconds(
        lambda: tokens.extend(len(plain_transicd(note, stem, _STOP_WORDS)) for note in notes), 1
    )
    return seconds, sum(tokens)


def cbow_ours(folder):
    from dataclasses import asdict

    import numpy as np
    from safetensors.numpy import save_file

    from clinrepro.checkpoints import Checkpoint
    from clinrepro.jobs import write_json
    from clinrepro.steps.fit_embedding import fit_embedding
    from clinrepro.text.cleaners import caml
    from clinrepro.text.cleaning import Tokeniser

    tokenise = Tokeniser(caml)
    notes = tokenise(_summaries(folder, 1000))
    save_file(notes.arrays("notes") | {"train_rows": np.arange(len(notes))}, folder / "tokens")
    write_json(folder / "met", list(tokenise.words))
    write_json(folder / "words", list(tokenise.words))
    earlier = {"cleaned": {"tokens": "tokens", "words": "met"}, "vocabulary": {"words": "words"}}
    for role, outputs in earlier.items():
        write_json(folder / role, asdict(_job(role, folder, {}, {}, outputs)))
    settings = {"size": 100, "window": 5, "negatives": 5, "subsample": 1e-3, "seed": 0, "epochs": 5}
    settings |= {"all_splits": False, "use_descriptions": False}
    job = _job(
        "fit_embedding",
        folder,
        {},
        settings,
        {"vectors": "vectors"},
        {role: folder / role for role in earlier},
    )
    with contextlib.redirect_stdout(None):
        return median_seconds(
            lambda: fit_embedding(job, Checkpoint(folder / "checkpoint", "key", 1000)), 1
        ), len(tokenise.words)


def cbow_from_lists(workers, folder):
    from gensim.models import Word2Vec

    from benchmarks.plain_text import plain_caml

    notes, models = [plain_caml(note) for note in _summaries(folder, 1000).to_pylist()], []
    return median_seconds(lambda: models.append(Word2Vec(notes, min_count=1, workers=workers)), 1), len(
        models[0].wv
    )


def run(note_patients):
    from clinrepro.synthetic.mimic3 import write_hospital
    from clinrepro.synthetic.options import Hospital

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_hospital(Hospital(patients=note_patients, notes="real", seed=11), folder)
        size = (folder / "NOTEEVENTS.csv.gz").stat().st_size >> 20
        contenders = {"clinrepro": extract_ours, "pandas": extract_pandas, "Polars": extract_polars}
        compare(
            f"Discharge summaries from NOTEEVENTS.csv.gz ({note_patients:,} patients, {size} MB)",
            contenders,
            folder,
        )
        contenders = {
            "clinrepro": clean_ours,
            "NLTK on each token": partial(clean_plainly, False),
            "NLTK with a cache": partial(clean_plainly, True),
        }
        for count in (1100, 5000):
            words = sum(len(note.split()) for note in _summaries(folder, count).to_pylist())
            compare(f"TransICD's cleaning of {words:,} words", contenders, folder, count)
        contenders = {
            "clinrepro": cbow_ours,
            "gensim from lists": partial(cbow_from_lists, 1),
            "the same on two workers, not repeatable": partial(cbow_from_lists, 2),
        }
        compare("CBOW on 1,000 summaries, 5 epochs", contenders, folder)
