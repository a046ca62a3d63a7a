"""The Gymnasium MuJoCo tasks, as batched functions of the state.

A state is qpos followed by qvel. Every function takes arrays with any leading axes.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from calib.errors import InputError
from calib.simulators.interface import Task

Range = tuple[float, float]
UNBOUNDED: Range = (-math.inf, math.inf)


@dataclass(frozen=True, kw_only=True)
class MujocoTask(Task):
    """One task. Fields that Gymnasium takes as keyword arguments have Gymnasium's names."""

    is_robot: ClassVar[bool] = False

    body: str
    xml_file: str  # one of Gymnasium's, unless `xml` is given
    xml: str | None = field(default=None, repr=False)
    assets: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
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
        # Generous on positions: the engine normalises a quaternion after the noise is added.
        offsets = np.abs(states[..., self.root_size : self.nq] - qpos0[self.root_size :])
        speed_limit = self.reset_noise_scale * (6 if self.normal_reset_velocity else 1.01)
        slow = np.abs(states[..., self.nq :]) <= speed_limit
        return (offsets <= 1.5 * self.reset_noise_scale).all(axis=-1) & slow.all(axis=-1)


def _within(values: np.ndarray, bounds: Range) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


_V5_TASKS = (
    MujocoTask(
        body="Hopper",
        xml_file="hopper.xml",
        d4rl_returns=(-20.272305, 3234.3),
        frame_skip=4,
        nq=6,
        nv=6,
        action_size=3,
        root_size=1,
        reset_noise_scale=0.005,
        velocity_limit=10.0,
        ctrl_cost_weight=1e-3,
        healthy_reward=1.0,
        healthy_z_range=(0.7, math.inf),
        healthy_angle_range=(-0.2, 0.2),
        healthy_state_range=(-100.0, 100.0),
    ),
    MujocoTask(
        body="HalfCheetah",
        xml_file="half_cheetah.xml",
        d4rl_returns=(-280.178953, 12135.0),
        frame_skip=5,
        nq=9,
        nv=9,
        action_size=6,
        root_size=1,
        reset_noise_scale=0.1,
        normal_reset_velocity=True,
        ctrl_cost_weight=0.1,
    ),
    MujocoTask(
        body="Walker2d",
        xml_file="walker2d_v5.xml",
        d4rl_returns=(1.629008, 4592.3),
        frame_skip=4,
        nq=9,
        nv=9,
        action_size=6,
        root_size=1,
        reset_noise_scale=0.005,
        velocity_limit=10.0,
        ctrl_cost_weight=1e-3,
        healthy_reward=1.0,
        healthy_z_range=(0.8, 2.0),
        healthy_angle_range=(-1.0, 1.0),
    ),
    MujocoTask(
        body="Ant",
        xml_file="ant.xml",
        d4rl_returns=(-325.6, 3879.7),
        frame_skip=5,
        nq=15,
        nv=14,
        action_size=8,
        root_size=2,
        reset_noise_scale=0.1,
        normal_reset_velocity=True,
        ctrl_cost_weight=0.5,
        healthy_reward=1.0,
        progress_from_torso=True,
        healthy_z_range=(0.2, 1.0),
        force_size=78,
        observes_forces=True,
        contact_cost_weight=5e-4,
    ),
    MujocoTask(
        body="InvertedPendulum",
        xml_file="inverted_pendulum.xml",
        frame_skip=2,
        nq=2,
        nv=2,
        action_size=1,
        action_limit=3.0,
        reset_noise_scale=0.01,
        forward_reward_weight=0.0,
        healthy_reward=1.0,
        healthy_angle_range=(-0.2, 0.2),
        angle_index=1,
    ),
    MujocoTask(
        body="Swimmer",
        xml_file="swimmer.xml",
        frame_skip=4,
        nq=5,
        nv=5,
        action_size=2,
        root_size=2,
        reset_noise_scale=0.1,
        ctrl_cost_weight=1e-4,
    ),
)
_V4_DIFFERENCES: dict[str, dict[str, Any]] = {
    "Walker2d": {"xml_file": "walker2d.xml"},  # its right foot has less friction
    "Ant": {"force_size": 84, "observes_forces": False},
}
_V4_TASKS = tuple(replace(t, version=4, **_V4_DIFFERENCES.get(t.body, {})) for t in _V5_TASKS)
TASKS = {task.id: task for task in _V5_TASKS + _V4_TASKS}

BODIES = {task.body.lower(): task.body for task in _V5_TASKS}
_FORCE_OPTION = {4: "use_contact_forces", 5: "include_cfrc_ext_in_observation"}
_POSITION_OPTION = "exclude_current_positions_from_observation"
_PLAIN_OPTIONS = {
    _POSITION_OPTION,
    "frame_skip",
    "reset_noise_scale",
    "forward_reward_weight",
    "ctrl_cost_weight",
    "contact_cost_weight",
    "contact_force_range",
    "healthy_reward",
    "terminate_when_unhealthy",
    "healthy_z_range",
    "healthy_angle_range",
    "healthy_state_range",
}
MAX_FRAME_SKIP = 1000


def _match_id(env_id: str) -> re.Match[str] | None:
    return re.fullmatch(rf"({'|'.join(BODIES)})(?:-v([2-5]))?", env_id.strip().lower())


def is_known(env_id: str | None) -> bool:
    return bool(_match_id(env_id or ""))


def parse_id(env_id: str) -> tuple[str, int]:
    """The body and version in an id such as `Hopper-v2`. A bare name means v5."""
    if not (match := _match_id(env_id)):
        raise InputError(
            f"Unknown environment {env_id!r}. Use v4 or v5 of {', '.join(BODIES.values())}."
        )
    return BODIES[match[1]], int(match[2] or 5)


def find_task(
    env_id: str, options: Mapping[str, Any] | None = None, strict: bool = True
) -> MujocoTask:
    """The task for a Gymnasium id and keyword arguments; v2 and v3 map to v4.

    The arguments may come from a dataset, so only known ones are used, and as plain values.
    One that cannot be honoured is an error if `strict`, and is otherwise left out.
    """
    body, version = parse_id(env_id)
    task = TASKS[f"{body}-v{max(version, 4)}"]
    for name, value in (options or {}).items():
        try:
            task = _with_option(task, name, value)
        except InputError:
            if strict:
                raise
    return task


def _with_option(task: MujocoTask, name: str, value: Any) -> MujocoTask:
    attribute = name
    if name == "xml_file":
        stock = {other.xml_file for other in TASKS.values() if other.body == task.body}
        if not isinstance(value, str) or value not in stock:
            raise InputError(
                f"The data were recorded with a custom model, xml_file={value!r}, which is not "
                f"loaded. Pass --env {task.id} to fit the stock model to them."
            )
    elif name == _FORCE_OPTION[task.version] and task.force_size:
        attribute = "observes_forces"
    elif name not in _PLAIN_OPTIONS or (name == _POSITION_OPTION and not task.root_size):
        return task  # rendering and the like

    default = getattr(task, attribute)
    try:
        if isinstance(default, tuple):
            low, high = value
            value = (float(low), float(high))
        else:
            value = type(default)(value)
    except (TypeError, ValueError, OverflowError):
        value = None
    if value is None or (name == "frame_skip" and not 1 <= value <= MAX_FRAME_SKIP):
        raise InputError(
            f"The environment's {name} is not valid (the default is {default}). "
            f"Pass --env {task.id} to ignore the stored settings."
        )
    if value == default:
        return task
    return replace(task, **{attribute: value}, options={**task.options, name: value})


def with_layout(task: MujocoTask, observations: np.ndarray, action_size: int) -> MujocoTask | None:
    """`task` with the options that give these (rows, columns) observations, if any do."""
    if action_size != task.action_size:
        return None
    for hide_root in (task.exclude_current_positions_from_observation, True, False):
        laid_out = _with_option(task, _POSITION_OPTION, hide_root)
        extra = observations.shape[1] - laid_out.observed_state_size
        if extra in (0, task.force_size):
            # mujoco-py left the contact forces at zero; such columns are dropped.
            forces = observations[:, laid_out.observed_state_size :]
            measured = bool((np.abs(forces) > 0).any())
            return _with_option(laid_out, _FORCE_OPTION[task.version], measured)
    return None


def id_in_name(name: str) -> str | None:
    """The environment that a file name such as `hopper_medium-v2.hdf5` suggests."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    for key, body in BODIES.items():
        if key.removesuffix("2d") in letters:
            version = re.search(r"v([2-5])(?!\d)", name.lower())
            return body + (f"-v{version[1]}" if version else "")
    return None
