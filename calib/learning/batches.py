"""Transitions as tensors, and random batches of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calib.datasets.episodes import Episodes


def as_tensor(array: np.ndarray) -> Tensor:
    """Images stay bytes, which saves memory."""
    return torch.tensor(array, dtype=torch.uint8 if array.ndim > 2 else torch.float32)


class Transitions(NamedTuple):
    observations: Tensor  # (rows, observation size)
    actions: Tensor
    next_observations: Tensor
    terminals: Tensor  # (rows,) 1 where the task ended, and not at a time limit

    @classmethod
    def of(cls, episodes: Episodes, columns: int | None = None) -> Transitions:
        """With `columns`, only that many leading columns of each observation."""
        seen = np.s_[:] if episodes.has_images else np.s_[:, :columns]
        arrays = episodes.observations[seen], episodes.actions, episodes.next_observations[seen]
        return cls(*map(as_tensor, (*arrays, episodes.terminals)))

    @property
    def has_images(self) -> bool:
        return self.observations.dim() > 2

    @property
    def rows(self) -> int:
        return len(self.actions)

    @property
    def pairs(self) -> Tensor:
        """(s, a)"""
        return torch.cat([self.observations, self.actions], dim=1)

    @property
    def changes(self) -> Tensor:
        return self.next_observations - self.observations

    @property
    def triples(self) -> Tensor:
        """(s, a, s'), with s' as its difference from s, which is where the physics shows."""
        return torch.cat([self.observations, self.actions, self.changes], dim=1)

    def take(self, rows: Tensor | slice) -> Transitions:
        return Transitions(*(column[rows] for column in self))

    def sample(self, count: int) -> Transitions:
        return self.take(torch.randint(self.rows, (count,)))

    def to(self, device: torch.device) -> Transitions:
        return Transitions(*(column.to(device) for column in self))


class Batch(NamedTuple):
    real: Transitions
    simulated: Transitions | None = None


@dataclass(frozen=True)
class RandomBatches:
    """An epoch of `count` batches, drawn with replacement. Lightning takes it as a data loader."""

    real: Transitions
    size: int
    count: int
    simulated: Transitions | None = None

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self.count):
            simulated = None if self.simulated is None else self.simulated.sample(self.size)
            yield Batch(self.real.sample(self.size), simulated)
