"""`calib.simulate`: the calibrated simulator's answer to a sequence of commands."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from calib.core.errors import InputError
from calib.models.conditions import Conditions
from calib.models.mujoco.model import MujocoModel
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load
from calib.simulators.factory import make_simulator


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
        values = Conditions.parse([conditions], model.stock)[0].values(
            0, model.stock, model.compile()
        )
        model = calibration.changed(values).model(threads=1)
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
