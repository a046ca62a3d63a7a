"""Where PyTorch computes, on how many threads, and how its files are read."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from calib.core.errors import InputError


@contextmanager
def torch_settings(device: str, threads: int) -> Iterator[None]:
    """Use `threads` (0 leaves torch's choice), and give the caller its own settings back after."""
    if device != "cpu" and not getattr(torch, device).is_available():
        raise InputError(f"PyTorch finds no {device} device here. Use --device cpu.")
    cudnn = torch.backends.cudnn
    before, choices = torch.get_num_threads(), (cudnn.deterministic, cudnn.benchmark)
    # Seeding PyTorch seeds every GPU, even for a run on the CPU.
    gpus = torch.cuda.device_count() if device == "cuda" or torch.cuda.is_initialized() else 0
    torch.set_num_threads(threads or before)
    cudnn.deterministic, cudnn.benchmark = True, False  # or a seed does not repeat a CNN's training
    try:
        with torch.random.fork_rng(range(gpus)):
            yield
    finally:
        torch.set_num_threads(before)
        cudnn.deterministic, cudnn.benchmark = choices


@contextmanager
def own_random_state() -> Iterator[None]:
    """Stable-Baselines3 seeds the global generators, which belong to the caller."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """An idle unit's weights decay to denormal numbers, which halve a processor's speed."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def load_tensors(path: Path) -> Any:
    """A file of tensors and plain values. A pickle of anything else is refused, and never run."""
    return torch.load(path, map_location="cpu", weights_only=True)
