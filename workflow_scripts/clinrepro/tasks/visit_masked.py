"""Pre-trains a model to restore masked conditions, as a run of its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job, Json
from clinrepro.tasks.visit_data import save_run
from clinrepro.tasks.visit_options import SequenceOptions
from clinrepro.tasks.visit_reading import Reading
from clinrepro.text.documents import Integers, spans
from clinrepro.training.hardware import choose_device
from clinrepro.training.loop import Model, Trainer
from clinrepro.training.run import neural_run
from clinrepro.visits.histories import Histories
from clinrepro.visits.window import FIRST_CONDITION, MASK, Tokens, tokens_of

MASKED, REPLACED, CHOSEN = 0.12, 0.135, 0.15  # a draw below each; the rest of the chosen stay as they are


@dataclass(frozen=True)
class MaskedBatch:
    tokens: Tokens
    places: Integers  # of the chosen tokens
    truth: Integers  # their conditions


def mask(tokens: Tokens, draws: NDArray[np.float32], conditions: int) -> MaskedBatch:
    """With a uniform draw for each token. Only conditions known from training are chosen, or put in."""
    original = tokens.ids - FIRST_CONDITION
    places = np.flatnonzero((original >= 0) & (original < conditions) & (draws < CHOSEN))
    ids, draws = tokens.ids.copy(), draws[places]
    # Where a draw lies within its band is a uniform draw too.
    other = ((draws - MASKED) / (REPLACED - MASKED) * conditions).astype(np.int64).clip(0, conditions - 1)
    ids[places] = np.select([draws < MASKED, draws < REPLACED], [MASK, other + FIRST_CONDITION], ids[places])
    return MaskedBatch(replace(tokens, ids=ids), places, original[places])


class MaskedTask(Reading):
    def __init__(
        self,
        train: Histories,
        dev: Histories,
        options: SequenceOptions,
        conditions: int,
        device: torch.device,
    ) -> None:
        super().__init__(options, conditions, device)
        self.train, self.dev = train, dev

    def __len__(self) -> int:
        return len(self.train)

    def batch(self, rows: Integers) -> MaskedBatch:
        tokens = tokens_of(self.window(self.train, self.by_length(self.train, rows)))
        return mask(tokens, torch.rand(len(tokens.ids)).numpy(), self.conditions)

    def predict(self, model: Model, histories: Histories, precision: torch.dtype) -> dict[str, NDArray[Any]]:
        """For each chosen token. The draws are the same in every epoch and run, whatever the batches."""
        model.eval()
        slots = (
            histories.first_entries[histories.first_visits]
            + histories.first_visits
            + np.arange(len(histories) + 1)
        )
        draws = np.random.default_rng(0).random(slots[-1], np.float32)

        def restore(rows: Integers) -> dict[str, NDArray[Any]]:
            tokens = tokens_of(self.window(histories, rows))
            batch = mask(
                tokens, draws[spans(slots[rows + 1] - tokens.lengths, tokens.lengths)], self.conditions
            )
            logs = model(batch).float().log_softmax(1).cpu().numpy()
            return {
                "patients": np.repeat(rows, tokens.lengths)[batch.places],
                "truth": batch.truth,
                "guess": logs.argmax(1),
                "probability": np.exp(logs.max(1)),
                "loss": -logs[np.arange(len(logs)), batch.truth],
            }

        pieces = self.in_pieces(restore, self.by_length(histories, np.arange(len(histories))), precision)
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def evaluate(self, model: Model) -> dict[str, float]:
        restored = self.predict(model, self.dev, self.precision)
        values = {"loss": restored["loss"], "masked_precision": restored["guess"] == restored["truth"]}
        return {name: float(each.sum(dtype=np.float64)) / max(len(each), 1) for name, each in values.items()}


def fit(job: Job, module: Any, options: SequenceOptions, checkpoint: Checkpoint) -> Json:
    device, cohort = choose_device(job.setup.get("gpu", "if_usable")), job.need("cohort")
    train, dev, test = (
        Histories.load(cohort.output("histories"), split) for split in ("train", "dev", "test")
    )
    if job.settings["all_splits"]:
        train = Histories.join([train, dev, test])
    conditions = cohort.results["known_conditions"]
    torch.manual_seed(job.settings["seed"])
    model: Model = module.build_masked(options, conditions).to(device)
    task = MaskedTask(train, dev, options, conditions, device)
    trainer = Trainer(model, task, options, task.precision)
    trainer.rate_setting = "pretrain_learning_rate"
    with neural_run(
        job, trainer, checkpoint, f"{len(task):,} patients and {conditions:,} conditions"
    ) as results:
        save_run(job, task.predict(model, test, torch.float32))
    return results
