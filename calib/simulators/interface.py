"""What the backends may ask of a simulator."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np


class Step(NamedTuple):
    observations: np.ndarray  # (size, observation size)
    rewards: np.ndarray  # (size,)
    terminated: np.ndarray  # (size,) bool; time limits are the caller's business


class Simulator(Protocol):
    """`size` simulations. `which` is a boolean mask over them; None means all."""

    size: int

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        """Give each chosen simulation its own row of parameter values."""

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes in the chosen simulations and return their observations."""

    def step(self, actions: np.ndarray) -> Step:
        """Advance every simulation by one control step."""


@runtime_checkable
class SettableSimulator(Simulator, Protocol):
    """A simulator that can also be put into a logged state."""

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        """Put the chosen simulations into `states` and return their observations."""

    def replay(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """From `states`, apply (size, steps, actions); return (size, steps, state).

        A simulation that diverges gives NaN.
        """
