"""CAML, but a test can hold it in mid-epoch. `Project` installs this as model `held`."""

import json
import os
import signal
import time
from pathlib import Path

import torch

from clinrepro.models import caml
from clinrepro.tasks.coding_neural_options import EmbeddedOptions


class Options(EmbeddedOptions):
    epochs: int = 6
    batch_size: int = 8  # six steps an epoch
    learning_rate: float = 0.02
    embedding_size: int = 32
    embedding_epochs: int = 20


def wait_for_sigterm_or_release(seed):
    hold, signals = Path(f"hold{seed}"), []
    if not hold.exists() or not (attempts := int(hold.read_text())):
        return
    hold.write_text(str(attempts - 1))
    handler = signal.getsignal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *arguments: (signals.append(1), handler(*arguments)))
    note = Path(f"held{seed}.partial")
    note.write_text(json.dumps({"pid": os.getpid(), "job": os.environ.get("SLURM_JOB_ID")}))
    note.rename(f"held{seed}")
    while hold.exists() and not signals:
        time.sleep(0.1)
    time.sleep(2 * bool(signals))  # a real step and a real checkpoint take a while


def build(options, lexicon):
    model = caml.build(caml.Options(embedding_size=options.embedding_size, filters=8), lexicon)
    objective, steps = model.objective, []

    def held_objective(batch):
        steps.append(1)
        if len(steps) == 9:
            wait_for_sigterm_or_release(torch.initial_seed())
        return objective(batch)

    model.objective = held_objective
    return model
