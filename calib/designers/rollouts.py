"""Running the behaviour policy in a batch of simulations, each under its own design."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
import torch
from torch import Tensor

from calib.designers.space import DesignSpace
from calib.learning.batches import Transitions, as_tensor
from calib.simulators.interface import Policy, SettableSimulator, Simulator
from calib.simulators.rollouts import roll_out


@dataclass(frozen=True)
class Rollouts:
    make_simulator: Callable[[int], Simulator]  # given how many simulations
    space: DesignSpace
    start: np.ndarray  # the design at which a search begins
    policy: Policy
    columns: int  # how many leading columns of an observation are kept
    longest_episode: int
    shows_state: Callable[[np.ndarray], np.ndarray]  # which observations hide nothing
    states: np.ndarray | None = None  # episodes start from these, or else from resets
    most_simulations: int = 256
    acts_at_reset: tuple[bool, ...] = ()  # for each parameter of a level generator

    def run(
        self, draw: Callable[[int], Tensor], steps: int, episode_length: int, hold: bool = True
    ) -> tuple[Transitions, Tensor]:
        """About `steps` transitions, and the design under which each happened.

        `draw` gives a design for each of so many simulations. Each holds its own for a whole
        episode, or without `hold` for one step.
        """
        length = min(episode_length, self.longest_episode)
        size = min(max(steps // length, 2), self.most_simulations)
        simulator, rng = (
            self.make_simulator(size),
            np.random.default_rng(int(torch.randint(2**62, ()))),
        )
        designs, needs_design = np.zeros((size, len(self.start))), np.ones(size, bool)

        def begin(which: np.ndarray) -> np.ndarray:
            needs_design[which] = True
            if self.states is None:
                return simulator.reset(rng, which)
            states = self.states[rng.integers(len(self.states), size=which.sum())]
            return cast(SettableSimulator, simulator).set_state(states, which)

        def act(observations: np.ndarray) -> np.ndarray:
            if needs_design.any():
                designs[needs_design] = draw(size).cpu().numpy()[needs_design]
                simulator.set_parameters(
                    self.space.draw(designs[needs_design], rng), needs_design.copy()
                )
            needs_design[:] = not hold
            return self.policy(observations, rng)

        can_go_on, rows = None if self.states is None else self.shows_state, []
        transitions = roll_out(simulator, act, begin, length, can_go_on=can_go_on)
        for observations, actions, step, _ in islice(transitions, max(steps // size, 1)):
            before, after = observations[:, : self.columns], step.observations[:, : self.columns]
            rows.append((before, actions.reshape(size, -1), after, step.terminated, designs.copy()))
        *columns, drawn = (as_tensor(np.concatenate(parts)) for parts in zip(*rows, strict=True))
        return Transitions(*columns), drawn

    def at(self, design: np.ndarray, steps: int) -> Transitions:
        """About so many transitions under one design, in episodes as long as the log's."""
        designs = torch.tensor(design)[None]
        return self.run(lambda size: designs.expand(size, -1), steps, steps)[0]

    def comparable(self, data: Transitions) -> Transitions:
        """The part of the data that rollouts can resemble."""
        if self.states is None:
            return data
        return data.take(torch.from_numpy(self.shows_state(data.observations.numpy())))
