"""Checking a robot's exported model, and listing how it differs from the user's file."""

import mujoco
import numpy as np

from calib.calibration import Calibration
from calib.datasets.problem import Problem
from calib.simulators.catalogue import build_world
from calib.simulators.models import history_steps, parse_xml, quiet_mujoco

_STEPS = 50


def check_export(calibration: Calibration, problem: Problem) -> float:
    """How far plain MuJoCo departs from the fitted simulator, under logged commands."""
    task, data = calibration.robot, problem.held_out
    assert task and calibration.model_xml
    actions, model = data.episodes.actions[:_STEPS], parse_xml(calibration.model_xml, task.assets)
    simulator = build_world(task, fix=calibration.values).simulator(1)
    # Plain MuJoCo starts with no commands in its history.
    start = np.pad(data.states[:1], ((0, 0), (0, history_steps(task) * task.action_size)))
    ours, plain = simulator.replay(start, actions[None])[0], mujoco.MjData(model)
    plain.qpos, plain.qvel = np.split(data.states[0], [task.nq])
    difference = 0.0
    with quiet_mujoco():
        for action, state in zip(actions, np.nan_to_num(ours), strict=True):
            plain.ctrl = action
            mujoco.mj_step(model, plain, task.frame_skip)
            difference = max(difference, float(np.abs(plain.qpos - state[: task.nq]).max()))
    return difference


def list_changes(calibration: Calibration) -> str:
    task, values = calibration.task, calibration.values
    own = {p.name: p.nominal for p in build_world(task).find(values)}
    moved = [
        f"{name}: {own[name]:.5g} -> {value:.5g}"
        for name, value in values.items()
        if value != own[name]
    ]
    return "\n".join([*task.options["changes"], *moved, ""])
