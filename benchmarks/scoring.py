"""Scoring generated predictions, with the bootstrap, beside scikit-learn's metrics; and drawing figures."""

import tempfile
import time
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.special import expit

from benchmarks.harness import compare
from clinrepro.jobs import Job, write_json
from clinrepro.metrics.bootstrap import patient_weights
from clinrepro.metrics.case_control import case_control_metrics
from clinrepro.metrics.outcomes import outcome_metrics
from clinrepro.scoring.outcome import widened
from clinrepro.steps.score import score
from clinrepro.tasks.targets import load_targets
from clinrepro.visits.histories import Histories

# Train, dev and test notes, codes, and codes a note.
MIMIC_III = 47_723, 1_631, 3_372, 8_921, 18
MIMIC_IV = 154_542, 21_980, 32_804, 6_150, 13
CPRD_TEST_PATIENTS, CONDITIONS = 244_000, 301
TEST_STAYS = 3_500  # of one of MIMIC-III's folds
TIMED_RESAMPLES = 50


def job_of(**values):
    return Job(**{field.name: "" for field in fields(Job) if field.type is str} | {"names": {}} | values)


def write_run(folder, train, dev, test, codes, codes_a_note):
    """Gives its scoring job. The model has no output for unseen codes, and a micro-AUC near 0.99."""
    generator = np.random.default_rng(0)
    shares = (np.arange(codes) + 15) ** -1.5  # at MIMIC-III's size, 55% of codes are then absent from test
    shares *= codes_a_note / shares.sum()
    training_notes = generator.binomial(train, shares)
    order = np.argsort(-training_notes, kind="stable")
    shares, training_notes, seen = shares[order], training_notes[order], np.count_nonzero(training_notes)
    columns = np.repeat(np.arange(codes), training_notes)
    targets, logits = {"train.positives": np.stack([np.arange(len(columns)) % train, columns], 1)}, {}
    for split, notes in (("dev", dev), ("test", test)):
        truth, logits[split] = np.empty((notes, codes), bool), np.empty((notes, seen), np.float32)
        for note in range(notes):
            truth[note] = generator.random(codes) < shares
            logits[split][note] = (np.log(shares) + 4.5 * truth[note] + generator.normal(-2, 2, codes))[:seen]
        targets[f"{split}.positives"] = np.ascontiguousarray(np.argwhere(truth))
        targets[f"{split}.rows"], targets[f"{split}.patients"] = np.arange(notes), np.arange(notes) * 4 // 5

    needs = {role: str(folder / f"{role}.json") for role in ("dataset", "run")}
    for role, output, arrays in (("dataset", "targets", targets), ("run", "predictions", logits)):
        save_file(arrays, folder / output)
        job = job_of(settings={}, needs={}, outputs={output: str(folder / output)})
        job.write(Path(needs[role]), {"codes": codes}, {"started": 0})
    outputs = {"bootstrap": str(folder / "bootstrap.json")}
    return job_of(settings={"scorer": "clinrepro.scoring.coding"}, needs=needs, outputs=outputs)


def write_visits(folder, test):
    """As `write_run`. Each patient has had about nine conditions, and will have three."""
    generator, shares = np.random.default_rng(0), 1 / (np.arange(CONDITIONS) + 5)
    shares *= 3 / shares.sum()
    histories, logits = {}, {}
    for split, patients in (("dev", test // 2), ("test", test)):
        for name, times in ((split, 3), (f"{split}.target", 1)):
            has = generator.random((patients, CONDITIONS), np.float32) < times * shares
            has[~has.any(1), 0] = True
            ones = np.ones(patients, np.int32)
            histories |= Histories(ones, has.sum(1), ones, ones, np.nonzero(has)[1].copy()).arrays(name)
        logits[split] = generator.standard_normal(has.shape, np.float32) + np.log(shares, dtype=np.float32)
        logits[split][has] += 1.3
    files = {name: str(folder / name) for name in ("histories", "predictions", "conditions", "bootstrap")}
    save_file(histories, files["histories"])
    save_file(logits, files["predictions"])
    write_json(files["conditions"], {"titles": list(map(str, range(CONDITIONS)))})
    needs = dict.fromkeys(("dataset", "run", "cohort"), str(folder / "record.json"))
    job = job_of(settings={"scorer": "clinrepro.scoring.visits"}, needs=needs, outputs=files)
    job.write(folder / "record.json", {"is_empty": False, "conditions": CONDITIONS}, {"started": 0})
    return job


def rounded(values):
    return [round(float(value), 6) for value in values]


def our_step(names, job):
    started = time.perf_counter()
    points = score(job)["metrics"]
    return time.perf_counter() - started, rounded(points[name] for name in names)


def plain_coding(job):
    from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

    def load(split):
        truth = load_targets(job.need("dataset"), split).truth
        return widened(logits.pop(split), truth.shape[1]).clip(-1e9), truth  # it refuses infinities

    started, logits = time.perf_counter(), load_file(job.need("run").output("predictions"))
    (dev, dev_truth), (test, truth) = load("dev"), load("test")
    precision, recall, cuts = precision_recall_curve(dev_truth.ravel(), dev.ravel())
    threshold = cuts[np.argmax(precision * recall / (precision + recall + 1e-30)) - 1]
    # Code by code, and sparse: given whole dense matrices, one pass takes over six minutes.
    both = np.flatnonzero(truth.any(0) & ~truth.all(0))
    macro = np.mean([roc_auc_score(truth[:, code], test[:, code]) for code in both])
    labels = sparse.csr_matrix(truth), sparse.csr_matrix(test > threshold)
    f1 = [f1_score(*labels, average=average, zero_division=0) for average in ("micro", "macro")]
    values = rounded([roc_auc_score(truth.ravel(), test.ravel()), macro, *f1])
    return time.perf_counter() - started, values


def plain_visits(job):
    from sklearn.metrics import average_precision_score, roc_auc_score

    started = time.perf_counter()
    scores = load_file(job.output("predictions"))["test"]
    truth = Histories.load(job.output("histories"), "test.target").had(CONDITIONS)
    values = [
        np.mean(list(map(metric, truth.T, scores.T))) for metric in (average_precision_score, roc_auc_score)
    ]
    return time.perf_counter() - started, rounded(values)


def risks_of(stays, seed=0):
    generator = np.random.default_rng(seed)
    labels = generator.random(stays) < 0.09
    return expit(generator.normal(labels - 2.0)), labels


def our_outcome(metrics, precision, stays):
    (risks, labels), started = risks_of(stays), time.perf_counter()
    values = metrics(risks, labels, patient_weights(np.arange(stays)))
    firsts = np.array([values["auroc"], values[precision]])[:, :TIMED_RESAMPLES]
    return time.perf_counter() - started, rounded(firsts.T.ravel())


def plain_outcome(stays):
    from sklearn.metrics import average_precision_score, roc_auc_score

    (risks, labels), weights = risks_of(stays), patient_weights(np.arange(stays))
    started = time.perf_counter()
    values = [
        metric(labels, risks, sample_weight=column.astype(float))
        for column in weights.T[:TIMED_RESAMPLES]
        for metric in (roc_auc_score, average_precision_score)
    ]
    return (time.perf_counter() - started) * weights.shape[1] / TIMED_RESAMPLES, rounded(values)


def drawn(folder, draw, *arguments):
    from clinrepro.figures.canvas import canvas

    started = time.perf_counter()
    with canvas(folder / "figure.png", (13, 8), "Title", "Caption") as figure:
        draw(figure, *arguments)
    return time.perf_counter() - started, None


def our_map(conditions, folder):
    from threadpoolctl import threadpool_limits

    from clinrepro.figures.conditions import draw_map

    vectors = np.random.default_rng(0).standard_normal((conditions, 288), np.float32)
    titles = [f"condition {number}" for number in range(conditions)]
    threadpool_limits(1)  # as in a job
    return drawn(folder, draw_map, vectors, titles, [title[-1] for title in titles])


def our_curves(stays, folder):
    """Four models, five folds and two windows."""
    from clinrepro.figures.curves import draw_windows
    from clinrepro.scoring.stay_risks import Window
    from clinrepro.stays.examples import Stays

    def window(fold):
        (risks, labels), rows = risks_of(stays, fold), np.arange(stays)
        return Window(2, Stays(rows, labels, rows, rows, labels | (rows % 10 == 0)), risks[None], risks)

    runs = [list(map(window, range(5)))] * 4
    return drawn(folder, draw_windows, list("abcd"), {"Two days": runs, "Three days": runs})


def run_coding(folder):
    ours = {
        "clinrepro, 28 metrics and the bands": partial(
            our_step, ("auc_micro", "auc_macro", "f1_micro", "f1_macro")
        )
    }
    plain = {"scikit-learn, 4 metrics and no resamples": plain_coding}
    for sizes, contenders in ((MIMIC_III, ours | plain), (MIMIC_IV, ours)):  # the second is too large for it
        title = f"Scoring {sizes[2]:,} notes by {sizes[3]:,} codes, with 1,000 resamples"
        compare(title, contenders, write_run(folder, *sizes))


def run_visits(folder):
    contenders = {
        "clinrepro, 10 metrics": partial(our_step, ("aps_macro", "auroc_macro")),
        "scikit-learn, 2 metrics and no resamples": plain_visits,
    }
    for patients, resamples in ((CPRD_TEST_PATIENTS // 10, 1000), (CPRD_TEST_PATIENTS, 200)):
        title = f"Scoring {patients:,} patients by {CONDITIONS} conditions, with {resamples:,} resamples"
        compare(title, contenders, write_visits(folder, patients))


def run_outcomes():
    contenders = {
        "clinrepro, of stays": partial(our_outcome, outcome_metrics, "average_precision"),
        "clinrepro, of cases and controls": partial(our_outcome, case_control_metrics, "auprc"),
        f"scikit-learn, extrapolated from {TIMED_RESAMPLES} resamples": plain_outcome,
    }
    for stays in (TEST_STAYS, 10 * TEST_STAYS):
        compare(f"Both areas of one outcome for {stays:,} patients, with 1,000 resamples", contenders, stays)


def run_figures(folder):
    """They are stock Matplotlib and t-SNE, so the baseline is their own time on a tenth of the input."""
    maps = {f"{count:,} conditions": partial(our_map, count) for count in (100, 1000)}
    compare("Drawing the map of conditions, of which 1,000 is the most", maps, folder)
    curves = {
        f"{count:,} stays a fold": partial(our_curves, count) for count in (TEST_STAYS, 10 * TEST_STAYS)
    }
    compare("Drawing an outcome's curves", curves, folder)


def run():
    with tempfile.TemporaryDirectory() as folder:
        run_coding(Path(folder))
        run_visits(Path(folder))
        run_outcomes()
        run_figures(Path(folder))
