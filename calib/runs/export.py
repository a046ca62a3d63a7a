"""Checking an exported model, and listing how it differs from the user's own file."""

from dataclasses import replace

import mujoco
import numpy as np

from calib.datasets.log import Log
from calib.models.catalogue import build_model
from calib.models.model import Model
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.mujoco.specs import history_steps, parse_model
from calib.models.mujoco.task import MujocoTask
from calib.runs.calibration import Calibration
from calib.simulators.factory import make_simulator

_STEPS = 50  # a difference shows at once, and chaos would magnify rounding later


def check_export(model: Model, xml: str, log: Log) -> float:
    """How far plain MuJoCo departs from the fitted simulator, under logged commands."""
    task = model.task
    assert isinstance(task, MujocoTask)
    actions, compiled = log.episodes.actions[:_STEPS], parse_model(task, xml)
    simulator = make_simulator(
        replace(model, task=replace(task, conditions=()), transformer=None), 1
    )
    # Plain MuJoCo starts with no commands in its history.
    start = np.pad(log.states[:1], ((0, 0), (0, history_steps(task) * task.action_size)))
    ours, plain = simulator.rollout(start, actions[None])[0], mujoco.MjData(compiled)
    plain.qpos, plain.qvel = np.split(log.states[0], [task.nq])
    difference = 0.0
    with quiet_mujoco():
        for action, state in zip(actions, np.nan_to_num(ours), strict=True):
            plain.ctrl = action
            mujoco.mj_step(compiled, plain, task.frame_skip)
            difference = max(difference, float(np.abs(plain.qpos - state[: task.nq]).max()))
    return difference


def list_changes(calibration: Calibration) -> str:
    task, values = calibration.task, calibration.values
    own = {p.name: p.nominal for p in build_model(task).find(values)}
    moved = [
        f"{name}: {own[name]:.5g} -> {value:.5g}"
        for name, value in values.items()
        if value != own[name]
    ]
    return "\n".join([*task.options["changes"], *moved, ""])
