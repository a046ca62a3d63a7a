"""Reading a robot's model and its logs together, since each tells how to read the other."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.datasets.columns import from_columns
from calib.datasets.episodes import Episodes, Origin
from calib.datasets.log import Log
from calib.datasets.robot.checks import check_radians, check_velocities, excitation
from calib.datasets.robot.columns import Layout
from calib.datasets.robot.logs import Logs, Stretch, open_logs, read_logs
from calib.datasets.robot.timing import grid_period, resample
from calib.datasets.velocities import differentiate
from calib.models.mujoco.actuators import actuator_joints, position_driven
from calib.models.mujoco.specs import history_steps
from calib.models.robot.loading import Robot, load_robot
from calib.models.robot.task import RobotTask
from calib.problems.config import FitConfig

_PAST_LIMIT = 0.1  # rad or m; MuJoCo's limits are soft, and an encoder has an offset


def read_robot(
    sources: Any, config: FitConfig, robot: Robot | None = None
) -> tuple[RobotTask, Log, Logs]:
    robot = robot or load_robot(config)
    model = robot.compile()
    joints = np.array([model.joint(name).id for name in robot.joints])
    layout = _layout(robot, model, joints)
    logs = read_logs(open_logs(sources), layout, config)

    hinges, limited = (
        model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE,
        model.jnt_limited[joints],
    )
    ranges = np.where(limited[:, None], model.jnt_range[joints], [-np.inf, np.inf])
    if config.degrees is None:
        check_radians(logs, layout, hinges, ranges)
    targets = position_driven(model) & [j is not None and hinges[j] for _, j in layout.driven]
    logs = replace(
        logs, stretches=[_in_radians(s, hinges, targets, config) for s in logs.stretches]
    )
    check_velocities(logs)
    low, high = np.quantile(logs.joined("qpos"), [0.005, 0.995], axis=0)
    beyond = (low < ranges[:, 0] - _PAST_LIMIT) | (high > ranges[:, 1] + _PAST_LIMIT)
    robot.lift_limits([name for name, over in zip(robot.joints, beyond, strict=True) if over])

    period = grid_period(logs.timing, None if robot.from_urdf else model.opt.timestep)
    frame_skip = robot.match_period(period)
    episodes = _episodes(logs, model, joints, period, config.max_rows)
    task = robot.task(frame_skip, episodes.observations, episodes.actions)
    findings = (*logs.findings, *excitation(logs, layout))
    return (
        task,
        Log(
            episodes,
            episodes.observations,
            np.ones(len(episodes), bool),
            findings,
            len(episodes),
            history_steps(task),
        ),
        logs,
    )


def _layout(robot: Robot, model: mujoco.MjModel, joints: np.ndarray) -> Layout:
    numbers, driven = {int(joint): number for number, joint in enumerate(joints)}, []
    for index, joint in enumerate(actuator_joints(model).tolist()):
        actuator, number = model.actuator(index), numbers.get(joint)
        name = f"actuator{actuator.id}" if number is None else robot.joints[number]
        driven.append((actuator.name or name, number))
    kinds = set(position_driven(model).tolist())
    return Layout(
        robot.joints, driven, kinds.pop() if len(kinds) == 1 else None, model.nq > model.nv
    )


def _in_radians(
    stretch: Stretch, hinges: np.ndarray, targets: np.ndarray, config: FitConfig
) -> Stretch:
    """Also undoes the jump of an angle that wraps around."""
    unit, stretch = np.pi / 180 if config.degrees else 1, dict(stretch)
    for role, angular in (("qpos", hinges), ("qvel", hinges), ("ctrl", targets)):
        if role in stretch:
            stretch[role] = stretch[role] * np.where(angular, unit, 1)
    stretch["qpos"] = np.where(hinges, np.unwrap(stretch["qpos"], axis=0), stretch["qpos"])
    return stretch


def _episodes(
    logs: Logs, model: mujoco.MjModel, joints: np.ndarray, period: float, max_rows: int
) -> Episodes:
    nq, parts = model.nq, []
    logged = nq + model.jnt_dofadr[joints] if "qvel" in logs.columns else np.zeros(0, int)
    unlogged = np.setdiff1d(nq + np.arange(model.nv), logged)
    for stretch in logs.stretches:
        states = np.zeros((len(stretch["time"]), nq + model.nv))
        states[:, model.jnt_qposadr[joints]] = stretch["qpos"]
        states[:, logged] = stretch.get("qvel", 0)
        if "base" in stretch:
            states[:, :7] = _continuous_pose(stretch["base"], logs.name)
        states, commands = resample(stretch["time"][:, 0], states, stretch["ctrl"], period)
        if len(commands) > 1:
            states[:, unlogged] = differentiate(model, states[:, :nq], period)[:, unlogged - nq]
            parts.append((states[:-1], commands, states[1:], np.arange(len(commands), 0, -1) == 1))
    if not parts:
        raise InputError(
            f"{logs.name} covers fewer than three of the model's timesteps. Give a longer log."
        )
    keys = ("observations", "actions", "next_observations", "timeouts")
    columns = dict(zip(keys, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    origin = Origin(logs.name, "robot log", unlogged=tuple((unlogged - nq).tolist()))
    episodes = from_columns(columns, origin, max_rows)
    return replace(episodes, origin=replace(episodes.origin, stored_rows=logs.rows))


def _continuous_pose(poses: np.ndarray, name: str) -> np.ndarray:
    """q and -q are one orientation, and a logger may switch between them."""
    quaternions = poses[:, 3:]
    if np.abs(np.median(np.linalg.norm(quaternions, axis=1)) - 1) > 0.05:
        raise InputError(
            f"The base's last four columns in {name} are not a unit quaternion, w first."
        )
    turns = np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1)
    return np.hstack([poses[:, :3], quaternions * np.cumprod(np.append(1, turns))[:, None]])
