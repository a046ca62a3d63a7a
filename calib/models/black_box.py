"""Any registered Gymnasium environment, and the parameters that a user declares for it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from calib.core.errors import InputError
from calib.models.actions import ActionBounds
from calib.models.model import Model
from calib.models.parameters import Parameter, select
from calib.models.task import PlainTask, Task

type Setter = Callable[[Any, dict[str, float]], None]  # given the unwrapped environment, and values

_DECLARED: dict[str, tuple[Setter, list[Parameter]]] = {}


def register_parameters(
    env_id: str, setter: Setter, parameters: Mapping[str, tuple[float, float, float]]
) -> None:
    """Let calib change a Gymnasium environment's parameters, so that OTED can fit them.

    `parameters` gives each name's own value, and the lowest and highest to search.
    `setter(env, values)` gets the unwrapped environment and a dict of some of them.
    """
    declared = []
    for name, numbers in parameters.items():
        if np.shape(numbers) != (3,) or not numbers[1] < numbers[2]:
            raise InputError(f"{name} is declared as {numbers}. Give (value, lowest, highest).")
        value, low, high = map(float, numbers)
        declared.append(Parameter(name, value, low, high, physical=(-np.inf, np.inf)))
    _DECLARED[env_id] = setter, declared


def task_of(env: gymnasium.Env, name: str) -> Task:
    seen, acts = env.observation_space, env.action_space
    if not isinstance(acts, Box):
        raise InputError(
            f"{name} has discrete actions ({acts}). Grounding adds a correction to an action, and "
            "OTED clones a Gaussian policy, so both need continuous ones: a Box."
        )
    if not isinstance(seen, Box) or len(seen.shape) != 1 or len(acts.shape) != 1:
        raise InputError(
            f"{name} observes {seen} and acts in {acts}. Both must be flat vectors; register it "
            "with Gymnasium's FlattenObservation wrapper."
        )
    if not acts.is_bounded():
        raise InputError(f"{name} has unbounded actions. Give its action space finite limits.")
    return PlainTask(
        name=name,
        shape=seen.shape,
        action_size=acts.shape[0],
        action_bounds=ActionBounds.of(np.array([acts.low, acts.high])),
        max_episode_steps=(env.spec and env.spec.max_episode_steps) or Task.max_episode_steps,
    )


@dataclass(frozen=True)
class BlackBoxModel(Model):
    kind = "gymnasium"
    most_simulations = 32  # each is a whole environment, and more are no faster

    def __getstate__(self) -> tuple[Any, ...]:
        """A worker has not run the user's script, so the registrations travel with the model."""
        return vars(self), gymnasium.spec(self.task.id), _DECLARED.get(self.task.id)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        fields, spec, declared = state
        vars(self).update(fields)
        gymnasium.registry[spec.id] = spec
        if declared:
            _DECLARED[spec.id] = declared

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        return select(declared_parameters(self.task.id), patterns)

    @property
    def setter(self) -> Setter:
        return _DECLARED[self.task.id][0]


def declared_parameters(env_id: str) -> list[Parameter]:
    return _DECLARED[env_id][1] if env_id in _DECLARED else []
