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
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if device == "cuda" else []):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_random_state() -> Iterator[None]:
    """Stable-Baselines3 seeds the global generators, which belong to the caller."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def load_tensors(path: Path) -> Any:
    """A file of tensors and plain values. A pickle of anything else is refused, and never run."""
    return torch.load(path, map_location="cpu", weights_only=True)
