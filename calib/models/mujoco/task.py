"""A MuJoCo task, as batched functions of the state.

A state is qpos followed by qvel. Every function takes arrays with any leading axes.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from calib.models.mujoco.reduction import WHOLE, Reduction
from calib.models.task import Task

type Range = tuple[float, float]
UNBOUNDED: Range = (-math.inf, math.inf)
# How far from rest a reset can put a state, in units of its noise:
_NORMAL = 6  # one Gaussian draw in 500 million goes further
_UNIFORM = 1.01  # a log may have rounded it
_POSITION = 1.5  # the engine normalises a quaternion after the noise is added


@dataclass(frozen=True, kw_only=True)
class MujocoTask(Task):
    """One task. Fields that Gymnasium takes as keyword arguments have Gymnasium's names."""

    prior: ClassVar[float] = math.inf  # of every parameter; see Parameter

    body: str
    xml_file: str  # one of Gymnasium's, unless `xml` is given
    xml: str | None = field(default=None, repr=False)
    assets: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    reduction: Reduction = WHOLE  # of that model; `nq`, `nv` and the actions are the reduced one's
    conditions: tuple[str, ...] = ()  # parameters that a replay takes from the log
    frame_skip: int
    nq: int
    nv: int
    reset_noise_scale: float
    version: int = 5
    root_size: int = 0  # leading qpos entries (x, y) that do not affect the dynamics
    exclude_current_positions_from_observation: bool = True
    velocity_limit: float = math.inf  # observations clip qvel to this
    normal_reset_velocity: bool = False  # else uniform

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.0
    healthy_reward: float = 0.0
    progress_from_torso: bool = False  # the torso's derived x, which lags qpos

    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = UNBOUNDED  # on the first qpos entry after the root
    healthy_angle_range: Range = UNBOUNDED  # on qpos[angle_index]
    healthy_state_range: Range = UNBOUNDED  # on state[2:]
    angle_index: int = 2

    observes_forces: bool = False
    contact_cost_weight: float = 0.0
    contact_force_range: Range = (-1.0, 1.0)

    @property
    def id(self) -> str:
        return f"{self.body}-v{self.version}"

    @property
    def hidden_size(self) -> int:
        """How many leading qpos entries an observation leaves out."""
        return self.root_size * self.exclude_current_positions_from_observation

    @property
    def observed_state_size(self) -> int:
        return self.nq + self.nv - self.hidden_size

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return (self.observed_state_size + self.force_size * self.observes_forces,)

    @property
    def needs_forces(self) -> bool:
        # v5 charges for contact forces whether or not it observes them.
        return self.force_size > 0 and (self.observes_forces or self.version == 5)

    @property
    def can_fall(self) -> bool:
        return self.terminate_when_unhealthy and self.healthy_z_range != UNBOUNDED

    def state(self, observations: np.ndarray) -> np.ndarray:
        """The state behind each observation, with hidden root positions at zero."""
        states = np.zeros((*observations.shape[:-1], self.nq + self.nv))
        states[..., self.hidden_size :] = observations[..., : self.observed_state_size]
        return states

    def observe(self, states: np.ndarray, forces: np.ndarray) -> np.ndarray:
        """`forces` is cfrc_ext, flattened."""
        limit = self.velocity_limit
        parts = [
            states[..., self.hidden_size : self.nq],
            states[..., self.nq :].clip(-limit, limit),
        ]
        if self.observes_forces:
            parts.append(forces[..., -self.force_size :].clip(*self.contact_force_range))
        return np.concatenate(parts, axis=-1)

    def is_healthy(self, states: np.ndarray) -> np.ndarray:
        return (
            _within(states[..., self.root_size], self.healthy_z_range)
            & _within(states[..., self.angle_index], self.healthy_angle_range)
            & _within(states[..., 2:], self.healthy_state_range).all(axis=-1)
        )

    def control_cost(self, actions: np.ndarray) -> np.ndarray:
        return self.ctrl_cost_weight * np.square(actions).sum(axis=-1)

    def reward(
        self, speed: np.ndarray, actions: np.ndarray, healthy: np.ndarray, forces: np.ndarray
    ) -> np.ndarray:
        # v4 also pays the alive bonus on the step that ends the episode.
        alive = healthy | (self.version == 4 and self.terminate_when_unhealthy)
        contact = np.square(forces.clip(*self.contact_force_range)).sum(axis=-1)
        return (
            self.forward_reward_weight * speed
            + self.healthy_reward * alive
            - self.control_cost(actions)
            - self.contact_cost_weight * contact
        )

    def reset_states(self, qpos0: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        scale = self.reset_noise_scale
        qpos = qpos0 + rng.uniform(-scale, scale, (count, self.nq))
        if self.normal_reset_velocity:
            return np.hstack([qpos, scale * rng.standard_normal((count, self.nv))])
        return np.hstack([qpos, rng.uniform(-scale, scale, (count, self.nv))])

    def could_be_reset(self, qpos0: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Whether each state lies where `reset_states` draws from."""
        offsets = np.abs(states[..., self.root_size : self.nq] - qpos0[self.root_size :])
        speed_limit = self.reset_noise_scale * (_NORMAL if self.normal_reset_velocity else _UNIFORM)
        near = offsets <= _POSITION * self.reset_noise_scale
        slow = np.abs(states[..., self.nq :]) <= speed_limit
        return near.all(axis=-1) & slow.all(axis=-1)


def _within(values: np.ndarray, bounds: Range) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])
