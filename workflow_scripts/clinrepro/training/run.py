"""What every neural run does around the loop: report progress, save weights, and sum itself up."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from safetensors.torch import save_file

from clinrepro.checkpoints import Checkpoint
from clinrepro.jobs import Job, Json
from clinrepro.training.hardware import describe
from clinrepro.training.loop import History, Trainer


@contextmanager
def neural_run(job: Job, trainer: Trainer, checkpoint: Checkpoint, about: str) -> Iterator[Json]:
    """Train, and give the job's results. The task predicts within the block, so that its memory counts."""
    model, device = trainer.model, trainer.device
    hardware = describe(device, trainer.precision)
    print(f"Training on {about}: {hardware}", flush=True)

    def publish(history: History) -> None:
        job.write(job.progress_file, {"hardware": hardware, "curves": history.curves}, checkpoint.usage)

    history = trainer.fit(job.settings["seed"], checkpoint, publish)
    trainer.release_memory()
    save_file(
        {name: tensor.contiguous() for name, tensor in model.state_dict().items()}, job.output("weights")
    )
    summary = {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "epochs_run": len(history.curves),
        "epoch_kept": history.best_epoch if trainer.options.keep == "best" else len(history.curves),
    }
    if history.micro_batch_size_that_fit:
        summary["micro_batch_size_that_fit"] = history.micro_batch_size_that_fit
    yield {"summary": summary, "hardware": hardware, "curves": history.curves}
    if device.type == "cuda":
        summary["peak_gpu_memory_mb"] = torch.cuda.max_memory_reserved(device) >> 20
