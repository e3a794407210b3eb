"""Trains a neural coding model in the one loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job, Json
from clinrepro.layers.ragged import Layout, upload
from clinrepro.tasks.coding_data import CodingData, Logits, load_data, save_run
from clinrepro.tasks.coding_model import Batch, CodingModel, DeviceTokens, Tokens
from clinrepro.tasks.coding_neural_options import NeuralOptions
from clinrepro.text.documents import UNK, Documents, Integers
from clinrepro.training.hardware import autocast, choose_device, choose_precision
from clinrepro.training.loop import Trainer
from clinrepro.training.pieces import Pieces
from clinrepro.training.run import neural_run

ROUNDING_TOKENS = 512


class CodingTask:
    def __init__(self, data: CodingData, options: NeuralOptions, device: torch.device) -> None:
        self.data, self.options, self.device = data, options, device
        self.precision = choose_precision(options.precision, device)
        # With no gradients to keep, more notes fit, unless attention over many codes is what fills memory.
        factor = 4 if len(data.lexicon.codes) <= 200 else 1
        self._pieces = Pieces(factor * (options.micro_batch_size or options.batch_size), "Prediction")

    def __len__(self) -> int:
        return len(self.data.train.tokens)

    def batch(self, rows: Integers) -> Batch[Tokens]:
        notes, truth = self.data.train.tokens.take(rows), self.data.train.truth[rows]
        return Batch(Tokens.of(notes, self.device), upload(truth.astype(np.float32), self.device), truth)

    def rounded_arrays(self, rows: Integers) -> list[NDArray[Any]]:
        notes, multiple = self.data.train.tokens.take(rows), min(ROUNDING_TOKENS, self.options.max_tokens)
        ids = np.pad(notes.ids, (0, multiple - len(notes.ids) % multiple), constant_values=UNK)
        boundaries = np.append(notes.offsets, len(ids)).astype(np.int32)
        return [ids, boundaries, self.data.train.truth[rows].astype(np.float32)]

    def rounded_batch(self, tensors: Sequence[Tensor]) -> Batch[DeviceTokens]:
        ids, boundaries, truth = tensors
        return Batch(
            DeviceTokens(ids, Layout(boundaries, len(ids), len(truth), self.options.max_tokens)), truth
        )

    @torch.no_grad()
    def _in_pieces[T](
        self,
        model: CodingModel,
        notes: Documents,
        precision: torch.dtype,
        use: Callable[[Integers, Tensor], T],
    ) -> list[T]:
        """The logits of all notes and codes could fill a GPU, so each piece's are used at once."""
        model.eval()
        with autocast(self.device, precision):
            return self._pieces.map(
                lambda rows: use(rows, model(Tokens.of(notes.take(rows), self.device)).float()),
                np.argsort(notes.lengths, kind="stable"),
            )

    def predict(self, model: CodingModel, notes: Documents) -> Logits:
        """In float32, since half precision would leave ties among the scores."""
        logits = np.empty(0, np.float32)

        def keep(rows: Integers, piece: Tensor) -> None:
            nonlocal logits
            if not logits.size:
                logits = np.empty((len(notes), piece.shape[1]), np.float32)
            logits[rows] = piece.cpu().numpy()

        self._in_pieces(model, notes, torch.float32, keep)
        return logits

    def evaluate(self, model: CodingModel) -> dict[str, float]:
        """These stand apart from clinrepro.metrics, so that a change to the scoring retrains nothing."""
        dev = self.data.dev

        def sums(rows: Integers, logits: Tensor) -> Tensor:
            truth = upload(dev.truth[rows], self.device)
            logits = logits[:, : truth.shape[1]]
            hits = truth.gather(1, logits.topk(min(8, logits.shape[1])).indices).double()
            losses = torch.nn.functional.binary_cross_entropy_with_logits(
                logits, truth.float(), reduction="none"
            )
            parts = losses.mean(1), truth & (logits > 0), logits > 0, hits[:, :5].mean(1), hits.mean(1)
            return torch.stack([part.sum(dtype=torch.float64) for part in parts])

        pieces = self._in_pieces(model, dev.tokens, self.precision, sums)
        loss, right, guesses, at_5, at_8 = torch.stack(pieces).sum(0).tolist()
        return {
            "loss": loss / len(dev.truth),
            "f1_micro_at_half": 2 * right / max(int(dev.truth.sum()) + guesses, 1),
            # Rounded, so that the order of the sums cannot break a tie between epochs.
            "p_at_5": round(at_5 / len(dev.truth), 12),
            "p_at_8": round(at_8 / len(dev.truth), 12),
        }


def fit_model(
    job: Job,
    data: CodingData,
    build: Callable[[], CodingModel],
    options: NeuralOptions,
    checkpoint: Checkpoint,
) -> Json:
    device, seed = choose_device(job.setup.get("gpu", "if_usable")), job.settings["seed"]
    torch.manual_seed(seed)
    model = build().to(device)
    task = CodingTask(data, options, device)
    about = f"{len(task):,} notes and {len(data.lexicon.codes):,} codes"
    with neural_run(job, Trainer(model, task, options, task.precision), checkpoint, about) as results:
        dev, test = (task.predict(model, notes) for notes in (data.dev.tokens, data.test))
        results["summary"] |= save_run(job, data, dev, test)
    return results


def fit(job: Job, module: Any, options: NeuralOptions, checkpoint: Checkpoint) -> Json:
    data = load_data(job, options.max_tokens, None, options.texts_per_code, options.unknown_ids)
    return fit_model(job, data, lambda: module.build(options, data.lexicon), options, checkpoint)
