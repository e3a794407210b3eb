"""One optimiser step of MSMN at the paper's sizes, with its dropout and R-Drop, on random tokens."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import compare
from benchmarks.model_steps import paper_options, random_data, set_device, timed, where
from benchmarks.plain_msmn import PlainMsmn, padded
from clinrepro.tasks.coding_neural import CodingTask
from clinrepro.training.hardware import autocast, choose_precision
from clinrepro.training.loop import Trainer

ALL_CODES = 8921


def prepared(codes, lengths, device_name):
    device = set_device(device_name)
    module, options = paper_options("msmn", codes, batch_size=len(lengths))
    data = random_data(options, lengths, codes)
    return module.build(options, data.lexicon).to(device), options, data, device


def per_note(step, data, options, device):
    """On a CPU a step on all codes takes minutes, and gains nothing from a first one."""
    notes = data.train.tokens
    warms_up = device.type == "cuda" or len(data.lexicon.codes) < ALL_CODES
    seconds, *rest = timed(step, len(notes), notes.lengths.mean(), options, device, warms_up)
    return seconds / len(notes), *rest


def ours(codes, lengths, device_name):
    model, options, data, device = prepared(codes, lengths, device_name)
    task = CodingTask(data, options, device)
    return per_note(Trainer(model, task, options, task.precision).step, data, options, device)


def plain(way, codes, lengths, device_name):
    """On all codes, `recipe` and `stock` take a batch two notes at a time, each with its own encoding of the
    synonyms. All such pairs cost the same, so one is timed."""
    is_paired = codes == ALL_CODES and way != "alone"
    fast, options, data, device = prepared(codes, lengths[:2] if is_paired else lengths, device_name)
    torch.use_deterministic_algorithms(False)
    model = PlainMsmn(fast, is_packed=way == "recipe", uses_sdpa=way != "recipe" and device.type == "cuda")
    texts = padded(fast.trained_texts, device)
    optimiser = torch.optim.AdamW(model.parameters(), fused=None if way == "recipe" else True)
    precision = torch.float32 if way == "recipe" else choose_precision("auto", device)
    del fast

    def step(rows):
        with autocast(device, precision):
            encoded = model.synonyms(texts) if way == "recipe" else model.synonyms_by_length(texts)
        synonyms = encoded.detach().requires_grad_()
        for piece in rows[:, None] if way == "alone" else [rows]:
            ids = padded(data.train.tokens.take(piece), device)
            truth = torch.from_numpy(data.train.truth[piece]).float().to(device)
            with autocast(device, precision):
                if way == "recipe":
                    passes = model(ids, synonyms), model(ids, synonyms)
                else:
                    passes = model(ids.repeat(2, 1), synonyms).chunk(2)
                loss = model.loss(*passes, truth) * len(piece) / len(rows)
            loss.backward()
        encoded.backward(synonyms.grad)
        torch.nn.utils.clip_grad_norm_(model.parameters(), options.clip_norm)
        optimiser.step()
        optimiser.zero_grad()

    return per_note(step, data, options, device)


def run(device, with_recipe, sizes=("50", "full", "longest")):
    contenders = {
        "clinrepro": ours,
        "stock": partial(plain, "stock"),
        "stock, one note at a time, synonyms encoded once": partial(plain, "alone"),
    } | ({"recipe": partial(plain, "recipe")} if with_recipe else {})
    unit = f"seconds a note, {where(device)}"
    if "50" in sizes:
        lengths = [800, 1200, 1600, 2500]
        compare(f"MSMN on 50 codes: notes of {lengths} tokens; {unit}", contenders, 50, lengths, device)
        lengths = np.linspace(100, 600, 16).astype(int)
        title = f"MSMN on 50 codes: 16 notes of 100 to 600 tokens; {unit}"
        compare(title, contenders, 50, lengths, device)
    if "full" in sizes:
        title = f"MSMN on 8,921 codes: 16 notes, of 1,000 and 2,000 tokens in turn; {unit}"
        compare(title, contenders, ALL_CODES, [1000, 2000] * 8, device)
    if "longest" in sizes:
        title = f"MSMN on 8,921 codes: 16 notes of 4,000 tokens; {unit}"
        compare(title, {"clinrepro": ours}, ALL_CODES, [4000] * 16, device)
