"""What the backends may ask of a task and its simulator."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

# From observations and the agent's actions to the actions that the simulator is given.
Transform = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Task:
    """What an agent sees and does, whatever simulates it."""

    action_size: int
    action_limit: float = 1.0
    action_choices: int = 0  # above 0, an action is one whole number below this
    max_episode_steps: int = 1000
    force_size: int = 0  # contact forces that an observation can end with
    d4rl_returns: tuple[float, float] | None = None  # those that D4RL scores as 0 and 100
    # The keyword arguments that make Gymnasium's environment equal to this task.
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def id(self) -> str:
        raise NotImplementedError

    @property
    def observation_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def observation_size(self) -> int:
        return math.prod(self.observation_shape)

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if self.action_choices else (self.action_size,)

    @property
    def observed_state_size(self) -> int:
        """How many leading columns of an observation describe the state."""
        return self.observation_size

    @property
    def can_fall(self) -> bool:
        """Whether it is known that losing balance ends an episode."""
        return False

    def control_cost(self, actions: np.ndarray) -> np.ndarray:
        """The part of the reward that charges for effort, where that is known."""
        return np.zeros(actions.shape[:-1])


@dataclass(frozen=True, kw_only=True)
class PlainTask(Task):
    """A task of which only the shapes are known."""

    name: str
    shape: tuple[int, ...]

    @property
    def id(self) -> str:
        return self.name

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.shape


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

        Further columns are the commands before that, for delayed actuators.
        """

    def replay(
        self, states: np.ndarray, actions: np.ndarray, transform: Transform | None = None
    ) -> np.ndarray:
        """From `states`, apply (size, steps, actions); return (size, steps, state).

        A simulation that diverges gives NaN.
        """


def chosen_rows(size: int, which: np.ndarray | None) -> np.ndarray:
    return np.arange(size) if which is None else np.flatnonzero(which)
