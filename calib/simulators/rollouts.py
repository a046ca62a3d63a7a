"""Running a policy in a batch of simulations, for recording, evaluating and OTED alike."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from calib.simulators.interface import Simulator, Step


class Transition(NamedTuple):
    """One step of every simulation."""

    observations: np.ndarray
    actions: np.ndarray
    step: Step
    cut_short: np.ndarray  # (size,) bool: the episode ends here, whether or not it terminated


def roll_out(
    simulator: Simulator,
    act: Callable[[np.ndarray], np.ndarray],
    begin: Callable[[np.ndarray], np.ndarray],
    episode_length: int,
    restart: bool = True,
    can_go_on: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Transition]:
    """Steps without end. The caller takes as many as it needs.

    `begin(which)` starts episodes and gives their observations. Without `restart`, it is called
    only once. `can_go_on(observations)` cuts an episode short where it is false.
    """
    observations, ages = begin(np.ones(simulator.size, bool)), np.zeros(simulator.size, int)
    while True:
        actions = act(observations)
        step, ages = simulator.step(actions), ages + 1
        cut_short = step.truncated | (ages == episode_length)
        if can_go_on:
            cut_short |= ~can_go_on(step.observations)
        yield Transition(observations, actions, step, cut_short)
        observations, ended = step.observations.copy(), step.terminated | cut_short
        if restart and ended.any():
            observations[ended], ages[ended] = begin(ended), 0
