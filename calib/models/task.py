"""What an agent sees and does, whatever simulates it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from calib.models.actions import UNIT, ActionBounds

# From observations and the agent's actions to the actions that the simulator is given.
type Transform = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Task:
    """Spaces, episodes and reward. A subclass adds what its kind of simulator needs."""

    has_reward: ClassVar[bool] = True
    is_registered: ClassVar[bool] = True  # `gymnasium.make` knows its id
    clips_actions: ClassVar[bool] = True  # the real system does, at `action_bounds`

    action_size: int
    action_bounds: ActionBounds = UNIT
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
    def files(self) -> Mapping[str, bytes]:
        """What a run folder must keep to make this task again, beyond its id and options."""
        return {}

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
    def action_limit(self) -> float:
        """The largest magnitude of any action."""
        return float(np.abs([self.action_bounds.low, self.action_bounds.high]).max())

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
