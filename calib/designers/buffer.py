"""The replay buffer of (s, a, s'), and of what goes with each, such as its design z."""

import torch
from torch import Tensor, nn

from calib.learning.batches import Transitions


class ReplayBuffer(nn.Module):
    """Keeps the newest rows. It is a module so that checkpoints hold it."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self._columns: list[Tensor] = []

    def add(self, transitions: Transitions, *extras: Tensor) -> None:
        new = [*transitions, *extras]
        if self._columns:
            new = [torch.cat(pair) for pair in zip(self._columns, new, strict=True)]
        self._columns = [column[-self.capacity :] for column in new]

    def clear(self) -> None:
        self._columns = []

    def sample(self, count: int, device: torch.device) -> tuple[Transitions, list[Tensor]]:
        rows = torch.randint(len(self._columns[0]), (count,))
        columns, own = [c[rows].to(device) for c in self._columns], len(Transitions._fields)
        return Transitions(*columns[:own]), columns[own:]

    def get_extra_state(self) -> list[Tensor]:
        return self._columns

    def set_extra_state(self, state: list[Tensor]) -> None:
        self._columns = [column.cpu() for column in state]
