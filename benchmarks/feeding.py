"""What surrounds a training step: putting its batch together, and measuring on dev, at two sizes."""

import time
from functools import partial

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from benchmarks import behrt_step, bert_step, mime_step
from benchmarks.harness import compare, measure
from benchmarks.model_steps import note_lengths, paper_options, random_data, set_device, where
from benchmarks.stock_layers import stock_layers
from clinrepro.tasks.coding_model import Tokens
from clinrepro.tasks.coding_neural import CodingTask
from clinrepro.training.hardware import autocast, keep_freed_memory


def coding(name, codes, device_name, batches):
    device, (module, options) = set_device(device_name), paper_options(name, codes)
    data = random_data(options, note_lengths(options, batches, 1400), codes)
    return module.build(options, data.lexicon).to(device), CodingTask(data, options, device), options


# Each gives a task of that many batches, and their size.
TASKS = {
    "16 notes, 8,921 codes": lambda *arguments: (coding("caml", 8921, *arguments)[1], 16),
    "256 masked histories": lambda *arguments: (behrt_step.set_up(*arguments, 24)[1], 256),
    "64 masked pairs of sentences": lambda *arguments: (
        bert_step.set_up(*arguments, "masked", 64, 128)[1],
        64,
    ),
    "20 nested histories": lambda *arguments: (mime_step.set_up("mime", *arguments, 150)[1], 20),
}


def assembly(name, *arguments):
    task, size = TASKS[name](*arguments)
    batches = np.random.default_rng(0).integers(len(task), size=(200, size))
    task.batch(batches[0])
    started = time.perf_counter()
    for rows in batches:
        task.batch(rows)
    return (time.perf_counter() - started) / len(batches), None


def loader(*arguments):
    """From notes that are tensors already."""
    task = coding("caml", 8921, *arguments)[1]
    train = task.data.train
    notes = [(torch.tensor(train.tokens[row]), torch.tensor(train.truth[row])) for row in range(len(task))]

    def collate(examples):
        ids, truth = zip(*examples, strict=True)
        return pad_sequence(ids, batch_first=True), torch.stack(truth).float()

    batches = DataLoader(notes, 16, True, collate_fn=collate, pin_memory=task.device.type == "cuda")
    started = time.perf_counter()
    for batch in batches:
        [each.to(task.device, non_blocking=True) for each in batch]
    return (time.perf_counter() - started) / len(batches), None


def dev_pass(is_stock, name, codes, *arguments):
    """Stock takes the notes as they come, and finds the loss and precision at 8."""
    model, task, options = coding(name, codes, *arguments)
    dev = task.data.dev

    @torch.no_grad()
    def plain():
        with autocast(task.device, task.precision):
            batches = np.arange(len(task)).reshape(-1, options.batch_size)
            logits = torch.cat(
                [model(Tokens.of(dev.tokens.take(rows), task.device)).float() for rows in batches]
            )
        truth = torch.from_numpy(dev.truth).to(logits)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, truth)
        return {"loss": loss.item(), "p_at_8": truth.gather(1, logits.topk(8).indices).mean().item()}

    def timed(work):
        if task.device.type == "cuda":
            work()
        started = time.perf_counter()
        loss = work()["loss"]
        return time.perf_counter() - started, round(loss, 4 if task.precision == torch.float32 else 1)

    if not is_stock:
        keep_freed_memory()
        return timed(partial(task.evaluate, model))
    with stock_layers(model.eval()):
        return timed(plain)


def run(device):
    print(f"\nOne batch, in ms of the host's time, {where(device)}\n\n| | from 200 batches | from 2,000 |")
    print("| --- | --- | --- |")
    ways = {name: partial(assembly, name) for name in TASKS} | {"the 16 notes through a DataLoader": loader}
    for name, way in ways.items():
        times = [f"{measure(way, device, batches)[0] * 1000:.2f}" for batches in (200, 2000)]
        print(f"| {name} | {' | '.join(times)} |", flush=True)
    contenders = {"clinrepro": partial(dev_pass, False), "stock layers": partial(dev_pass, True)}
    for batches in (10, 100):
        title = f"CAML's measures on {16 * batches:,} dev notes and 50 codes, {where(device)}"
        compare(title, contenders, "caml", 50, device, batches)
