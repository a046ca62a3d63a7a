"""From a model and its logs to the problem that a backend is given."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Log, split
from calib.estimation.losses import TRAJECTORY_SECONDS, TrajectoryLoss
from calib.estimation.problem import Problem
from calib.estimation.selection import Candidate, CandidateStage
from calib.estimation.windows import open_loop_steps
from calib.models.mujoco.model import MujocoModel
from calib.models.parameters import Parameter
from calib.models.robot.friction import with_sticking_friction
from calib.models.robot.task import RobotTask
from calib.problems.config import FitConfig
from calib.problems.robot_reading import read_robot

JOINT_PARAMETERS = ("armature:*", "damping:*", "frictionloss:*", "offset:*", "delay")
# Of the squared error. One value that explains this much is a payload, and the rest stay known.
_PAYLOAD_SHARE = 0.5
MOST_PARAMETERS = 600  # all of a humanoid's, and about an hour of fitting
_OFFSET_REACH = 1.0  # rad; the start is the nearest quarter turn, so within 0.8 of the truth
_GAIN_REACH = 5.0  # times; a motor that bears no weight has only a rough start


def pose_robot(sources: Any, config: FitConfig, free: bool = True) -> tuple[Problem, Log]:
    """The problem and the test log. Without `free`, nothing is to be fitted."""
    if config.env or config.engine not in ("auto", "current"):
        raise InputError("--model is the whole simulator. Leave --env and --engine out.")
    task, whole, reading = read_robot(sources, config)
    known = whole.conditions.known if whole.conditions else set()
    scaled = [name for name in task.conditions if name not in known]
    names = config.names([*JOINT_PARAMETERS, *scaled]) if free else []
    model = MujocoModel.build(
        task,
        "current",
        [*names, *config.tie * free, *list(reading.starts) * free],
        config.init,
        config.fix if free else {**reading.starts, **config.fix},
        config.bounds,
        config.threads,
    )
    if stated := known.intersection([*names, *config.init, *config.bounds]):
        raise InputError(f"--conditions gives every log's {min(stated)}, so it cannot be fitted.")
    model = model.without(*known)
    model = _started_at(model, reading.starts, config).restricted(config.allowed)
    if free:
        model.require_free()
    if len(model.free) > MOST_PARAMETERS:
        raise InputError(f"That makes {len(model.free)} parameters. Fit at most {MOST_PARAMETERS}.")
    log, test = split(whole, np.random.default_rng(config.seed))
    horizon = config.replay.horizon
    loss = TrajectoryLoss(
        horizon if horizon > 1 else open_loop_steps(task, log, TRAJECTORY_SECONDS)
    )
    candidates = _candidates(model, known) if config.chooses_parameters else []
    sticking = _sticking(model)
    variants = [sticking] if sticking else []
    return Problem(
        model.tied(config.tie), log, config.seed, loss, candidates, variants, sticking
    ), test


def _sticking(model: MujocoModel) -> MujocoModel | None:
    """The version whose dry friction holds a load as hardware's does, if that is another one."""
    assert isinstance(model.task, RobotTask)
    has_friction = (
        any("frictionloss" in name for name in model.values) or model.stock.dof_frictionloss.any()
    )
    task = with_sticking_friction(model.task) if has_friction else model.task
    return None if task == model.task else replace(model, task=task)


def _started_at(model: MujocoModel, starts: Mapping[str, float], config: FitConfig) -> MujocoModel:
    """Search around the offsets and gains that the log's conventions imply, with no prior."""
    stated = {p.name for p in model.find(config.init)}
    free, point = list(model.free), list(model.point)
    for index, parameter in enumerate(model.free):
        if (value := starts.get(parameter.name)) is None or parameter.name in stated:
            continue
        if parameter.kind == "gain":
            parameter = replace(parameter, size=value)
            low, high = value / _GAIN_REACH, value * _GAIN_REACH
        else:
            low, high = value - _OFFSET_REACH, value + _OFFSET_REACH
        low, high = model.ranges.get(parameter.name, (low, high))
        free[index], point[index] = replace(parameter, low=low, high=high, prior=math.inf), value
    return replace(model, free=tuple(free)).at(point)


def _candidates(model: MujocoModel, known: set[str]) -> list[CandidateStage]:
    """Further groups of parameters, to be tried in turn."""
    stock = model.stock
    moving = {stock.body(body).name or f"body{body}" for body in np.flatnonzero(stock.body_jntnum)}

    def unknown(*patterns: str) -> list[Parameter]:
        return [p for p in model.find(patterns, strict=False) if p.name not in known]

    inertial = unknown("mass:*", "com:*", "inertia:*")
    groups = {
        "The links' masses, centres of mass and inertias": [
            p for p in inertial if p.element in moving
        ],
        "The servos' kp": unknown("kp:*"),
        "Friction": unknown("friction") if stock.nq > stock.nv else [],
    }
    loads = [p.name for p in inertial if p.kind != "inertia" and p.element in moving]
    return [
        [Candidate(name, (name,), _PAYLOAD_SHARE) for name in loads],
        *([Candidate(label, tuple(p.name for p in group))] for label, group in groups.items()),
    ]
