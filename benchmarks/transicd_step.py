"""One optimiser step of TransICD at the paper's size, with its dropout, on random tokens."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import compare
from benchmarks.model_steps import coding_step, note_lengths, random_data, timed, where
from benchmarks.plain_models import PlainTransIcd
from clinrepro.models import transicd
from clinrepro.training.hardware import autocast, choose_precision

OPTIONS = transicd.Options()


def plain(way, device_name, steps, median):
    torch.set_num_threads(1)
    device, data = torch.device(device_name), random_data(OPTIONS, note_lengths(OPTIONS, steps, median))
    model = PlainTransIcd(transicd.build(OPTIONS, data.lexicon)).to(device)
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(weights, fused=None if way == "recipe" else True)
    precision = torch.float32 if way == "recipe" else choose_precision("auto", device)
    notes = data.train.tokens

    def step(rows):
        for piece in rows[:, None] if way == "alone" else [rows]:
            ids = np.zeros(
                (len(piece), OPTIONS.max_tokens if way == "recipe" else notes.lengths[piece].max()), int
            )
            for line, row in zip(ids, piece, strict=True):
                line[: len(notes[row])] = notes[row]
            truth = torch.from_numpy(data.train.truth[piece]).float()
            ids, truth = (tensor.to(device, non_blocking=True) for tensor in (torch.from_numpy(ids), truth))
            with autocast(device, precision):
                loss = model.loss(ids, truth, is_padded=way != "alone") * len(piece) / len(rows)
            loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return timed(step, len(notes), len(notes.ids), OPTIONS, device)


def run(device, with_recipe):
    contenders = {
        "clinrepro": partial(coding_step, False, "transicd", 50),
        "stock, padded to the longest": partial(plain, "padded"),
    }
    if device == "cpu":  # on a GPU this only multiplies the launches
        contenders["stock, one note at a time"] = partial(plain, "alone")
    if with_recipe:
        contenders["recipe: float32, padded to 2,500"] = partial(plain, "recipe")
    for median in (1000, 200):
        title = f"TransICD step: 8 notes, median {median:,} tokens, {where(device)}"
        compare(title, contenders, device, 40 if device == "cuda" else 3, median)
