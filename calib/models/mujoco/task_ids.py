"""From an id, stored options and a dataset's columns to a known body's task."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.models.mujoco.bodies import BODIES, TASKS
from calib.models.mujoco.task import MujocoTask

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
    except TypeError, ValueError, OverflowError:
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
