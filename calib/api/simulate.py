"""`calib.simulate`: the calibrated simulator's answer to a sequence of commands."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calib.core.errors import InputError
from calib.core.options import parse_values
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.parameters import read_value
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load
from calib.simulators.factory import make_simulator

_FACTOR = "x"  # before a condition's number, which then multiplies the run's own value


def simulate(
    run: Run | Calibration,
    start: ArrayLike,
    commands: ArrayLike,
    conditions: Mapping[str, float | str] | None = None,
) -> np.ndarray:
    """The state after each command, (steps, nq + nv), in open loop from `start`: qpos, then qvel.

    `commands` is (steps, actuators), at the rate of the fitted logs. `conditions` sets parameters
    for this call: 0.535 is a value, and "x0.5" is half the run's own.
    """
    calibration = load(run)
    model = calibration.model(threads=1)
    if not isinstance(model, MujocoModel):
        raise InputError(
            f"A simulation starts from a given state, and calib cannot set {calibration.env}'s. "
            "Step calib.make_env(run) instead."
        )
    task, start, commands = model.task, _numbers(start, "start"), _numbers(commands, "commands")
    if commands.ndim == 1 and task.action_size == 1:
        commands = commands[:, None]
    if start.shape != (task.nq + task.nv,):
        raise InputError(
            f"start has shape {start.shape}, but {task.id} has {task.nq} positions and {task.nv} "
            "velocities. Give qpos and then qvel, in one row."
        )
    if commands.shape[1:] != (task.action_size,):
        raise InputError(
            f"commands has shape {commands.shape}, but {task.id} takes (steps, {task.action_size})."
        )
    if conditions:
        model = calibration.changed(_values(model, conditions)).model(threads=1)
    (states,) = make_simulator(model, 1, forces=False).rollout(start[None], commands[None])
    if np.isnan(states).any():
        raise InputError(
            f"{task.id} became unstable. Check that the start and the commands are in SI units."
        )
    return states


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is no array of numbers: {error}") from error
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist()
        raise InputError(f"{name}{index} is not a finite number.")
    return array


def _values(model: MujocoModel, conditions: Mapping[str, Any]) -> dict[str, float]:
    """Each parameter's value. A row of a table of conditions may also name its `file`."""
    given = {name: str(value).strip() for name, value in conditions.items() if name != "file"}
    numbers = parse_values(
        {n: text.removeprefix(_FACTOR) for n, text in given.items()}, "conditions"
    )
    compiled = model.compile()
    return {
        parameter.name: numbers[pattern]
        * (read_value(compiled, parameter) if text.startswith(_FACTOR) else 1)
        for pattern, text in given.items()
        for parameter in model.find([pattern])
    }
