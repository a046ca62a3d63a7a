"""Rollouts that start from logged states and take the logged actions.

On the states of a log, its own actions are an exact behaviour policy, which no clone can be.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from calib.designers.space import DesignSpace
from calib.learning.batches import Transitions, as_tensor
from calib.simulators.interface import SettableSimulator

_MOST_SIMULATIONS = 1024  # at a time, to bound memory; even, so that neighbours run together


class Paired(NamedTuple):
    """Simulated transitions, each with its design and the logged transition that it follows."""

    simulated: Transitions
    designs: Tensor
    logged: Transitions


@dataclass(frozen=True)
class LoggedRollouts:
    """A rollout settles for some steps, and then gives `count` transitions of `span` steps each."""

    make_simulator: Callable[[int], SettableSimulator]  # given how many simulations
    space: DesignSpace
    start: np.ndarray  # the design at which a search begins
    steps: Transitions  # the log's, in order
    states: np.ndarray  # before each step
    reach: np.ndarray  # how many steps a rollout from there can take; 0 if none can start
    settling: int = 0
    span: int = 1
    count: int = 1

    @property
    def length(self) -> int:
        return self.settling + self.count * self.span

    @property
    def data(self) -> Transitions:
        """Every logged transition that a rollout could give."""
        return self._logged(self._starts(self.span))

    def _starts(self, length: int) -> Tensor:
        return torch.from_numpy(np.flatnonzero(self.reach >= length))

    def _logged(self, rows: Tensor) -> Transitions:
        """A transition's action is that of all its steps."""
        actions = self.steps.actions[rows[:, None] + torch.arange(self.span)].flatten(1)
        last = self.steps.take(rows + self.span - 1)
        return last._replace(observations=self.steps.observations[rows], actions=actions)

    def choose(self, steps: int) -> Tensor:
        """The first rows of rollouts of about so many steps in all, in order and evenly spread."""
        starts, wanted = self._starts(self.length), max(steps // self.length, 1)
        chosen = torch.randperm(max(len(starts), wanted))[:wanted] % len(starts)
        return starts[chosen.sort().values]

    def run(self, draw: Callable[[int], Tensor], rows: Tensor, rest: Tensor) -> Paired:
        """`draw` gives so many designs, anew for each transition. `rest` holds while settling."""
        rng, columns = np.random.default_rng(int(torch.randint(2**62, ()))), []

        def advance(rows: Tensor, designs: Tensor, steps: int) -> np.ndarray:
            simulator.set_parameters(self.space.draw(designs.double().numpy(), rng))
            for age in range(steps):
                step = simulator.step(self.steps.actions[rows + age].numpy())
            return step.observations

        for first in rows.split(_MOST_SIMULATIONS):
            simulator = self.make_simulator(len(first))
            after = simulator.set_state(self.states[first.numpy()])
            if self.settling:
                after = advance(first, rest.cpu().expand(len(first), -1), self.settling)
            for age in range(self.settling, self.length, self.span):
                before, designs = after, draw(len(first)).cpu()
                after = advance(first + age, designs, self.span)
                columns.append((as_tensor(before), as_tensor(after), designs, first + age))
        starts, ends, designs, sources = map(torch.cat, zip(*columns, strict=True))
        logged, seen = self._logged(sources), np.s_[:, : self.steps.observations.shape[1]]
        simulated = logged._replace(observations=starts[seen], next_observations=ends[seen])
        return Paired(simulated, designs, logged)
