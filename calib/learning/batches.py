"""Transitions as tensors, and random batches of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from calib.datasets.episodes import Episodes


class Transitions(NamedTuple):
    observations: Tensor  # (rows, observation size)
    actions: Tensor
    next_observations: Tensor
    terminals: Tensor  # (rows,) 1 where the task ended, and not at a time limit

    @classmethod
    def of(cls, episodes: Episodes, columns: int | None = None) -> "Transitions":
        """With `columns`, only that many leading columns of each observation."""
        arrays = (
            episodes.observations[:, :columns],
            episodes.actions,
            episodes.next_observations[:, :columns],
            episodes.terminals,
        )
        return cls(*(torch.tensor(array, dtype=torch.float32) for array in arrays))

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

    def take(self, rows: Tensor | slice) -> "Transitions":
        return Transitions(*(column[rows] for column in self))

    def sample(self, count: int) -> "Transitions":
        return self.take(torch.randint(self.rows, (count,)))

    def to(self, device: torch.device) -> "Transitions":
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
