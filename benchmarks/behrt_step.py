"""One optimiser step of BEHRT's pre-training at the paper's size, with its dropout, on random visits."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import compare
from benchmarks.model_steps import set_device, stock_step, timed, where
from benchmarks.plain_behrt import PlainBehrt
from clinrepro.models import behrt
from clinrepro.tasks.visit_masked import MaskedTask
from clinrepro.training.loop import Trainer
from clinrepro.visits.histories import Histories

OPTIONS, CONDITIONS = behrt.Options().pretraining(), 301


def set_up(device_name, steps, median):
    device, random = set_device(device_name), np.random.default_rng(0)
    # A visit is 1.3 conditions and a SEP.
    counts = np.round((median - 1) / 2.3 * random.lognormal(0, 0.6, steps * OPTIONS.batch_size)).clip(min=1)
    sizes = 1 + random.poisson(0.3, int(counts.sum()))
    ages, conditions = random.integers(1000, size=len(sizes)), random.integers(CONDITIONS, size=sizes.sum())
    histories = Histories(counts.astype(int), sizes, ages, ages, conditions)
    return behrt.build_masked(OPTIONS, CONDITIONS).to(device), MaskedTask(
        histories, histories, OPTIONS, CONDITIONS, device
    )


def ours(*arguments):
    model, task = set_up(*arguments)
    step = Trainer(model, task, OPTIONS, task.precision).step
    return timed(step, len(task), len(task.train.conditions), OPTIONS, task.device)


def plain(is_recipe, *arguments):
    own, task = set_up(*arguments)
    model = PlainBehrt(own, eager=is_recipe)

    def loss_of(rows):
        batch = task.batch(rows)
        return model.masked_loss(batch, OPTIONS.max_tokens if is_recipe else batch.tokens.lengths.max())

    precision, fused = (torch.float32, None) if is_recipe else (task.precision, True)
    step = stock_step(
        model.parameters(), loss_of, task.device, precision, lr=OPTIONS.learning_rate, fused=fused
    )
    return timed(step, len(task), len(task.train.conditions), OPTIONS, task.device)


def run(device, with_recipe):
    contenders = {"clinrepro": ours, "stock, padded to the longest": partial(plain, False)}
    if with_recipe:
        contenders["recipe: float32, eager, padded to 64"] = partial(plain, True)
    for median in (24, 60):
        title = f"BEHRT masked step: 256 patients, median {median} tokens, {where(device)}"
        compare(title, contenders, device, 40 if device == "cuda" else 2, median)
