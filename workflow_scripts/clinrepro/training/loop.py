"""The one training loop. It minimises `model.objective(batch)` and knows nothing else of a task."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinrepro.checkpoints import Checkpoint, State
from clinrepro.errors import MachineError, UserError
from clinrepro.text.documents import Integers
from clinrepro.training.hardware import autocast, generator_states, keep_freed_memory, restore_generators
from clinrepro.training.optimiser import OPTIMISERS
from clinrepro.training.options import TrainingOptions
from clinrepro.training.pieces import Pieces
from clinrepro.training.progress import Progress
from clinrepro.training.replay import Replayer


class Model(nn.Module):
    replayable = False  # whether `objective` works on a rounded batch without asking the host anything

    def objective(self, batch: Any) -> Tensor:
        """The loss, as a mean over the batch's examples."""
        raise NotImplementedError


class Task(Protocol):
    def __len__(self) -> int:
        """The number of training examples."""

    def batch(self, rows: Integers) -> Any:
        """Those training examples, on the model's device."""

    def evaluate(self, model: Any) -> dict[str, float]:
        """Measures on dev. Higher is better, except for `loss`. It may be cut short and repeated, so it
        must not draw on PyTorch's global random generators."""


class RoundingTask(Task, Protocol):
    """The task of a replayable model."""

    def rounded_arrays(self, rows: Integers) -> list[NDArray[Any]]:
        """Training examples, filled up to one of a few shapes."""

    def rounded_batch(self, tensors: Sequence[Tensor]) -> Any:
        """The batch that those arrays stand for, once they are on the device."""


@dataclass
class History:
    curves: list[dict[str, float]] = field(default_factory=list)  # one entry an epoch
    steps: int = 0
    best_epoch: int = 0
    best_value: list[float] = field(default_factory=lambda: [-math.inf, -math.inf])
    plateaus: int = 0
    examples_seen: int = 0  # in the unfinished epoch
    finished: bool = False
    micro_batch_size_that_fit: int | None = None  # set once the GPU's memory has run out


class Trainer:
    rate_setting, precision_setting = "learning_rate", "precision"  # as the user writes them

    def __init__(self, model: Model, task: Task, options: TrainingOptions, precision: torch.dtype) -> None:
        self.model, self.task, self.options, self.precision = model, task, options, precision
        self.device = next(model.parameters()).device
        if self.device.type == "cpu":
            keep_freed_memory()
        self.optimiser = OPTIMISERS[options.optimiser](
            model.parameters(), options.learning_rate, options.weight_decay
        )
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == torch.float16)
        self.total_steps = options.updates(len(task))
        self.epochs = min(options.epochs, self.total_steps)
        self.history = History()
        self.pieces = Pieces(options.micro_batch_size or options.batch_size, "Training, with the same batch,")
        self._epoch_loss = torch.zeros((), device=self.device)  # summed over `examples_seen`
        self._best_weights: dict[str, Tensor] = {}
        self.replayer: Replayer | None = None
        if model.replayable and self.device.type == "cuda":
            self.replayer = Replayer(
                self.optimiser.parameters,
                lambda tensors, share: self._loss(cast(RoundingTask, task).rounded_batch(tensors), share),
                self.scaler.scale,
            )

    def learning_rate(self) -> float:
        options, step = self.options, self.history.steps
        if step < options.warmup_steps:
            share = (step + 1) / options.warmup_steps
        elif options.schedule == "linear":
            left = (self.total_steps - step) / (self.total_steps - options.warmup_steps)
            share = options.final_rate_share + (1 - options.final_rate_share) * left
        else:
            share = options.plateau_factor**self.history.plateaus
        return options.learning_rate * share

    def _loss(self, batch: Any, share: float) -> Tensor:
        with autocast(self.device, self.precision):
            return self.model.objective(batch) * share

    def _accumulate(self, rows: Integers, share: float) -> Tensor:
        if self.replayer:
            return self.replayer(cast(RoundingTask, self.task).rounded_arrays(rows), share)
        loss = self._loss(self.task.batch(rows), share)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def release_memory(self) -> None:
        self.replayer = None  # its graphs hold memory for good
        self.optimiser.zero_grad(in_place=False)

    def _note_shortage(self) -> None:
        self.history.micro_batch_size_that_fit = self.pieces.size
        self.release_memory()

    def _evaluate(self) -> dict[str, float]:
        if self.replayer:
            with suppress(MachineError):
                return self.task.evaluate(self.model)
            self.release_memory()
            gc.collect()
        return self.task.evaluate(self.model)

    def step(self, rows: Integers) -> Tensor:
        """One update. The loss stays on the device, so the host need not wait for it."""
        losses = self.pieces.map(
            lambda piece: self._accumulate(piece, len(piece) / len(rows)), rows, self._note_shortage
        )
        optimiser = cast(torch.optim.Optimizer, self.optimiser)
        self.scaler.unscale_(optimiser)
        if self.options.clip_norm:
            nn.utils.clip_grad_norm_(self.optimiser.parameters, self.options.clip_norm)
        self.optimiser.learning_rate = self.learning_rate()
        self.scaler.step(optimiser)
        self.scaler.update()
        self.optimiser.zero_grad(in_place=self.replayer is not None)
        self.history.steps += 1
        return sum(losses[1:], losses[0])

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise UserError(
                f"the loss became {loss} in epoch {len(self.history.curves) + 1}. Lower the model's "
                f"`{self.rate_setting}`, or set its {'`clip_norm` or ' * (not self.options.clip_norm)}"
                f"`{self.precision_setting}: float32`."
            )
        return loss

    def _train_loss(self) -> float:
        return self._finite(self._epoch_loss.item() / max(self.history.examples_seen, 1))

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}
        for index, moments in enumerate(self.optimiser.state):
            tensors |= {f"optimiser.{index}.{kind}": tensor for kind, tensor in enumerate(moments)}
        return tensors | {"epoch_loss": self._epoch_loss}

    def state(self) -> State:
        self._train_loss()  # ruined weights must not replace a sound checkpoint
        tensors = self._tensors() | generator_states(self.device)
        tensors |= {f"best.{name}": tensor for name, tensor in self._best_weights.items()}
        values = {"history": asdict(self.history), "scaler": self.scaler.state_dict()}
        return State(
            {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()},
            values | {"learning_rate": self.optimiser.learning_rate},
        )

    def restore(self, state: State) -> None:
        """The next allocation may have another kind of GPU, and so another precision."""
        saved = {name: torch.from_numpy(array) for name, array in state.arrays.items()}
        for name, tensor in self._tensors().items():
            tensor.copy_(saved[name])
        self._best_weights = {
            name.removeprefix("best."): tensor for name, tensor in saved.items() if name.startswith("best.")
        }
        restore_generators(saved, self.device)
        if state.values["scaler"]:
            self.scaler.load_state_dict(state.values["scaler"])
        self.history = History(**state.values["history"])
        self.optimiser.learning_rate = state.values["learning_rate"]
        print(f"Resuming after step {self.history.steps}.", flush=True)

    def _end_epoch(self, point: dict[str, float]) -> None:
        options, history = self.options, self.history
        history.curves.append(
            point | {"time": time.time()} | ({"step": history.steps} if options.steps else {})
        )
        history.examples_seen, epoch = 0, len(history.curves)
        self._epoch_loss.zero_()
        # Loss breaks ties: with five codes or fewer, P@5 is the same in every epoch.
        value = [0.0 if options.watch == "loss" else point[f"dev_{options.watch}"], -point["dev_loss"]]
        if value > history.best_value:
            history.best_epoch, history.best_value = epoch, value
            if options.keep == "best":
                weights = self.model.state_dict()
                self._best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
        stale = epoch - history.best_epoch
        if options.schedule == "plateau" and stale and stale % options.plateau_epochs == 0:
            history.plateaus += 1
        # On a small dataset the watched measure can idle for many epochs while the loss still falls.
        lowest_loss_epoch = 1 + int(np.argmin([past["dev_loss"] for past in history.curves]))
        is_stalled = min(stale, epoch - lowest_loss_epoch) == options.patience
        if is_stalled:
            print(f"Stopping: dev {options.watch} was best in epoch {history.best_epoch}.")
        history.finished = is_stalled or epoch == self.epochs
        if history.finished and self._best_weights:
            self.model.load_state_dict(self._best_weights)

    def _order(self, seed: int, epoch: int) -> Integers:
        """An epoch's stretch of one shuffled pass over the examples after another."""
        size, options = len(self.task), self.options
        start, stop = (
            options.steps * each // self.epochs * options.batch_size if options.steps else size * each
            for each in (epoch - 1, epoch)
        )
        passes = range(start // size, -(-stop // size))
        order = np.concatenate([np.random.default_rng([seed, 1 + each]).permutation(size) for each in passes])
        return order[start % size :][: stop - start]

    def fit(
        self,
        seed: int,
        checkpoint: Checkpoint | None = None,
        publish: Callable[[History], None] = lambda history: None,
    ) -> History:
        """Train, and leave the model with the weights that `keep` asks for."""
        if checkpoint and (saved := checkpoint.resume(self.state)):
            self.restore(saved)
        changing = checkpoint.changing if checkpoint else nullcontext
        options, history = self.options, self.history
        progress = Progress(self.total_steps, history.steps, may_stop_early=options.patience is not None)
        publish(history)
        while not history.finished:
            epoch = len(history.curves) + 1
            self.model.train()
            order = self._order(seed, epoch)
            for start in range(history.examples_seen, len(order), options.batch_size):
                rows = order[start : start + options.batch_size]
                with changing():
                    self._epoch_loss.add_(self.step(rows), alpha=len(rows))
                    history.examples_seen += len(rows)
                if progress.is_due():
                    text = f"epoch {epoch} step {history.steps} train_loss {self._train_loss():.4g}"
                    progress.report(history.steps, text)
            point = {"train_loss": self._train_loss()}
            point |= {f"dev_{name}": value for name, value in self._evaluate().items()}
            self._finite(point["dev_loss"])
            point["learning_rate"] = self.optimiser.learning_rate
            measures = " ".join(f"{name} {value:.4g}" for name, value in point.items())
            progress.report(history.steps, f"epoch {epoch}/{self.epochs} {measures}")
            with changing():
                self._end_epoch(point)
            publish(history)
        return history
