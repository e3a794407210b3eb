"""One optimiser step of MiME at the paper's size, on random visits with its vocabulary and lengths."""

import importlib
from functools import partial

import numpy as np
import torch

from benchmarks.harness import compare
from benchmarks.model_steps import beside_stock, set_device, timed, where, with_layers
from benchmarks.plain_mime import padded_objective
from clinrepro.config.entries import resolve_model
from clinrepro.config.schema import Config
from clinrepro.nested.visits import Nested
from clinrepro.tasks.nested_data import Codes, NestedData, Patients
from clinrepro.tasks.nested_model import HEADS, choose_width
from clinrepro.tasks.nested_task import NestedTask
from clinrepro.training.hardware import autocast, choose_precision

DIAGNOSES, TREATMENTS = 388, 1923
CODES = Codes(
    [f"d{code}" for code in range(DIAGNOSES)],
    [f"m{code}" for code in range(TREATMENTS)],
    [["root", f"a{code % 18}", f"b{code % 144}"] for code in range(DIAGNOSES)],
)
SHAPES = {"E1, under 10 visits": 10, "E4, under 150 visits": 150}
MODELS = ("raw", "linear", "relu_mlp", "med2vec", "gram", "mime", "mime_aux")


def random_patients(count, visits_below):
    """About 20 visits a patient, as in the paper, with 2 diagnoses a visit and 0.9 treatments for each.

    Codes follow Zipf's law, with no regard to the patient, so no chronic condition repeats its object.
    """
    random = np.random.default_rng(0)

    def zipf(codes, size):
        weights = 1 / np.arange(1, codes + 1)
        return random.choice(codes, size, p=weights / weights.sum())

    lengths = np.round(16 * random.lognormal(0, 0.7, 20 * count)).astype(int)
    lengths = lengths[(lengths >= 5) & (lengths < visits_below)][:count]
    visits = np.repeat(np.arange(lengths.sum()), random.geometric(0.5, lengths.sum()))
    diagnoses, orders = zipf(DIAGNOSES, len(visits)), random.geometric(0.52, len(visits)) - 1
    rows = np.append(np.arange(len(visits)), np.repeat(np.arange(len(visits)), orders))
    treatments = np.append(np.full(len(visits), -1), zipf(TREATMENTS, orders.sum()))
    return Patients(
        Nested.of(lengths, visits[rows], diagnoses[rows], treatments), random.random(count) < 0.11
    )


def set_up(name, device_name, steps, visits_below, head="case_control"):
    device = set_device(device_name)
    entry = resolve_model(name, Config(scale="paper"))
    module, options = importlib.import_module(f"clinrepro.models.{entry.module}"), entry.options
    patients = random_patients(steps * options.batch_size, visits_below)
    encoder = module.build(options, CODES, choose_width(module.build, options, CODES))
    model = HEADS[head](encoder.requires_grad_(name != "med2vec"), options, CODES).to(device)
    return model, NestedTask(NestedData(CODES, patients, patients, patients.visits), options, device), options


def nested_step(is_stock, *arguments):
    model, task, options = set_up(*arguments)
    return with_layers(is_stock, model, task, options, len(task.data.train.visits.treatments))


def plain(precision, *arguments):
    model, task, options = set_up(*arguments)
    precision = choose_precision(precision, task.device)
    torch.use_deterministic_algorithms(False)
    # Adam's own decay is the L2 term's gradient, at no cost.
    groups = [
        {"params": [each for each in model.parameters() if each.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((1, 0), (2, 2 * options.l2))
    ]
    optimiser = torch.optim.Adam(groups, options.learning_rate, fused=True)

    def step(rows):
        with autocast(task.device, precision):
            loss = padded_objective(model, task.batch(rows))
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return timed(step, len(task), len(task.data.train.visits.treatments), options, task.device)


def run(device):
    contenders = {
        "clinrepro": partial(nested_step, False),
        "stock, padded to the largest": partial(plain, "float32"),
    }
    if choose_precision("auto", torch.device(device)) != torch.float32:
        contenders["the same in mixed precision"] = partial(plain, "auto")
    for shape, visits_below in SHAPES.items():
        compare(
            f"MiME step: 20 patients of {shape}, {where(device)}",
            contenders,
            "mime",
            device,
            50,
            visits_below,
        )
    cases = {f"`{name}`": (nested_step, name, device, 50, 150) for name in MODELS}
    cases["`mime`, sequential"] = nested_step, "mime", device, 50, 150, "sequential"
    beside_stock(f"A case-control step on E4's histories, {where(device)}", cases)
