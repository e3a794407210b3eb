"""Chooses the device and the precision, and knows what state a device keeps."""

import ctypes
import os
import platform
from collections.abc import Mapping
from typing import Literal

import torch

from clinrepro.errors import MachineError, UserError

GpuUse = Literal["required", "if_usable", "never"]
HAS_GPU_BUILD = bool(torch.version.cuda or torch.version.hip)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of malloc.h


def _gpu_fault() -> str | None:
    """Why no GPU can be used. `torch.cuda.is_available()` gives no reason, and tries no kernel."""
    if not HAS_GPU_BUILD:
        return f"torch {torch.__version__} is built for CPUs only. Install a CUDA build"
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return (
            f"{str(error).strip().splitlines()[0].rstrip('.')}. Unless the GPU is busy or broken, install a "
            f"build of torch that suits it and its driver (torch {torch.__version__} "
            f"is built for CUDA {torch.version.cuda})"
        )
    return None


def choose_device(gpu: GpuUse = "if_usable") -> torch.device:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    fault = "it was given no GPU" if gpu == "never" else _gpu_fault()
    if fault and gpu == "required":
        raise (MachineError if HAS_GPU_BUILD else UserError)(
            f"it was given a GPU on {platform.node()} and cannot use it: {fault}. To train on CPUs instead, "
            "which can take weeks, set `gpus: 0` in slurm/config.yaml, or on one machine an empty "
            "CUDA_VISIBLE_DEVICES."
        )
    if fault:
        print(f"Using the CPU: {fault}.")
        # Softmax leaves values too small to matter, which some processors handle a hundred times slower.
        torch.set_flush_denormal(True)
        return torch.device("cpu")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return torch.device("cuda")


def keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the kernel, which must then clear them for the next.

    Those over 64 MB still go back: the gaps that they leave would double MSMN's memory.
    """
    if platform.libc_ver()[0] == "glibc":
        for megabytes in (32, 64):  # before 2.35 it refuses the second
            ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, megabytes << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)


def generator_states(device: torch.device) -> dict[str, torch.Tensor]:
    on_gpu = {"generator.cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"generator.cpu": torch.get_rng_state()} | on_gpu


def restore_generators(states: Mapping[str, torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(states["generator.cpu"])
    if device.type == "cuda" and "generator.cuda" in states:
        torch.cuda.set_rng_state(states["generator.cuda"], device)


def choose_precision(setting: str, device: torch.device) -> torch.dtype:
    """With `auto`, half precision only where the hardware has it: elsewhere it is slower."""
    if setting == "float16" and device.type == "cpu":
        raise UserError("`precision: float16` needs a GPU. Use auto, bfloat16 or float32.")
    if setting != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}[setting]
    if device.type == "cpu":
        return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    generation = torch.cuda.get_device_capability(device)[0]
    return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    mixed = precision != torch.float32
    return torch.autocast(device.type, precision if mixed else None, enabled=mixed)


def describe(device: torch.device, precision: torch.dtype) -> dict[str, str | int]:
    on_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if on_gpu else "cpu",
        "precision": str(precision).removeprefix("torch."),
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
    }
