"""What the backends may ask of a simulator."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from calib.models.task import Transform

type Policy = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # observations to actions


class Step(NamedTuple):
    observations: np.ndarray  # (size, *observation shape)
    rewards: np.ndarray  # (size,)
    terminated: np.ndarray  # (size,) bool
    truncated: np.ndarray | bool = False  # by the simulator; time limits are the caller's business


class Simulator(Protocol):
    """`size` simulations. `which` is a boolean mask over them; None means all."""

    size: int

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        """Give each chosen simulation its own row of parameter values."""

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes in the chosen simulations and return their observations."""

    def step(self, actions: np.ndarray) -> Step:
        """Advance every simulation by one control step."""


class SettableSimulator(Simulator, Protocol):
    """A simulator that can also be put into a logged state."""

    @property
    def states(self) -> np.ndarray:
        """(size, state)"""

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        """Put the chosen simulations into `states` and return their observations.

        Further columns are the commands before that, for delayed actuators, and then the log's
        conditions, as `Log.starts` gives them.
        """

    def rollout(
        self, starts: np.ndarray, commands: np.ndarray, transform: Transform | None = None
    ) -> np.ndarray:
        """From `starts`, apply (size, steps, actuators) commands; return (size, steps, state).

        A simulation that diverges gives NaN.
        """


def chosen_rows(size: int, which: np.ndarray | None) -> np.ndarray:
    return np.arange(size) if which is None else np.flatnonzero(which)
