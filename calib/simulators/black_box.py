"""Any registered Gymnasium environment, used through reset and step only."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from calib.errors import InputError
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.interface import PlainTask, Step, Task, chosen_rows
from calib.simulators.parameters import Parameter, select
from calib.simulators.world import World
from calib.simulators.wrappers import Setter, WithParameters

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
        action_limit=float(np.abs([acts.low, acts.high]).max()),
        max_episode_steps=(env.spec and env.spec.max_episode_steps) or Task.max_episode_steps,
    )


class EnvironmentBatch:
    """A Simulator that steps its environments one after another."""

    def __init__(self, envs: Sequence[Any], task: Task, names: Sequence[str] = ()) -> None:
        self.size, self._envs, self._names = len(envs), envs, names
        self._space = envs[0].action_space
        self._observations = np.zeros((self.size, task.observation_size))
        self._ended = np.zeros((2, self.size), bool)  # terminated, and truncated

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        if self._names:
            rows: list[int] = chosen_rows(self.size, which).tolist()
            for index, row in zip(rows, values.tolist(), strict=True):
                self._envs[index].assign(dict(zip(self._names, row, strict=True)))

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        rows = chosen_rows(self.size, which)
        for index in rows.tolist():
            self._observations[index] = self._envs[index].reset(seed=int(rng.integers(2**31)))[0]
        self._ended[:, rows] = False
        return self._observations[rows]

    def step(self, actions: np.ndarray) -> Step:
        """An environment whose episode has ended stands still until it is reset."""
        space, rewards = self._space, np.zeros(self.size)
        actions = actions.clip(space.low, space.high).astype(space.dtype)
        for index in np.flatnonzero(~self._ended.any(axis=0)).tolist():
            observation, rewards[index], *ended, _ = self._envs[index].step(actions[index])
            self._observations[index], self._ended[:, index] = observation, ended
        return Step(self._observations.copy(), rewards, *self._ended.copy())


@dataclass(frozen=True)
class BlackBoxWorld(World):
    kind = "gymnasium"
    most_simulations = 32  # each is a whole environment, and more are no faster

    def __getstate__(self) -> tuple[Any, ...]:
        """A worker has not run the user's script, so the registrations travel with the world."""
        return vars(self), gymnasium.spec(self.task.id), _DECLARED.get(self.task.id)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        fields, spec, declared = state
        vars(self).update(fields)
        gymnasium.registry[spec.id] = spec
        if declared:
            _DECLARED[spec.id] = declared

    def find(self, patterns: Iterable[str]) -> list[Parameter]:
        return select(declared_parameters(self.task.id), patterns)

    def _simulator(self, size: int, forces: bool) -> EnvironmentBatch:
        # -1 leaves out the time limit.
        options = {"max_episode_steps": -1, "disable_env_checker": True}
        envs = [self.environment(None, **options) for _ in range(size)]
        batch = EnvironmentBatch(envs, self.task, self.names)
        batch.set_parameters(np.tile(self.start, (size, 1)))
        for env in envs:
            weakref.finalize(batch, env.close)
        return batch

    def environment(self, distribution: ClippedGaussian | None, **kwargs: Any) -> gymnasium.Env:
        env = gymnasium.make(self.task.id, **kwargs)
        if not (self.free or self.fixed):
            return env
        return WithParameters(env, _DECLARED[self.task.id][0], self.fixed, distribution)


def declared_parameters(env_id: str) -> list[Parameter]:
    return _DECLARED[env_id][1] if env_id in _DECLARED else []
