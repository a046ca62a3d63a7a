"""Reading a robot's model and its logs together, since each tells how to read the other."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Log
from calib.datasets.robot.checks import check_velocities, copied_commands, excitation
from calib.datasets.robot.conditions import read_conditions
from calib.datasets.robot.files import open_logs
from calib.datasets.robot.frozen import without_frozen
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import read_logs
from calib.datasets.tables import Table
from calib.models.conditions import Conditions
from calib.models.mujoco.actuators import command_actuators
from calib.models.mujoco.parameters import find_parameters, set_values, write_model
from calib.models.mujoco.specs import history_steps, let_centres_move
from calib.models.robot.loading import Robot, load_robot
from calib.models.robot.task import RobotTask
from calib.problems.config import FitConfig
from calib.problems.conventions.detection import detect_conventions
from calib.problems.conventions.reading import Reading
from calib.problems.force_limits import review_limits
from calib.problems.robot_inputs import match_inputs

_OTHER_ZERO = np.pi / 4  # rad; a smaller offset is an encoder's error, and no other convention
# A delay changes the compiled model's sizes, and an inertia's three values act only together.
_NO_CONDITIONS = ("delay", "inertia")


def read_robot(
    sources: Any, config: FitConfig, robot: Robot | None = None
) -> tuple[RobotTask, Log, Reading]:
    robot, tables = robot or load_robot(config), open_logs(sources, config)
    named = match_inputs(robot, tables[0], config)
    if config.fix or config.conditions:  # they may move a centre of mass
        let_centres_move(robot.spec, robot.compile(whole=True))
    model = robot.compile()
    own_zeros = model.qpos0.copy()
    set_values(model, config.fix)  # trials must not take what the user knows for a mistake
    joints = Joints.of(model, robot.joints)
    conditions, sets = _read_conditions(config, tables, model)
    raw = without_frozen(read_logs(tables, joints.layout, named, sets), joints)
    for finding in copied_commands(raw):
        raise InputError(
            f"In {raw.name}, {finding}, and not what the motors were told. Record the targets that "
            "are sent to them."
        )
    timestep = None if robot.from_urdf else model.opt.timestep
    reading, values = Reading(raw, joints, model, timestep, config, named), {}
    if conditions:  # trials have one model, so they take the logs of the commonest conditions
        commonest = int(np.bincount(np.asarray(reading.seen.condition_sets)).argmax())
        values = conditions.values(commonest, stock := robot.compile(), model)
        write_model(model, find_parameters(stock, values), list(values.values()))
        reading = replace(reading, condition_set=commonest)
        robot.changes.append(
            f"Each log has its own {', '.join(conditions.names)}. This model has no conditions."
        )
    reading = detect_conventions(reading)
    logs, episodes = reading.logs, reading.log.episodes
    check_velocities(logs)

    beyond = joints.beyond_limits(logs.joined("qpos") - reading.offsets)
    robot.lift_limits([name for name, over in zip(robot.joints, beyond, strict=True) if over])
    stated = (model.qpos0 - own_zeros)[model.jnt_qposadr[joints.ids]]
    _convert_command_ranges(robot, reading, reading.offsets + stated * (abs(stated) > _OTHER_ZERO))
    limits = review_limits(robot, reading, values)
    task = robot.task(robot.match_period(reading.period), episodes.observations, episodes.actions)
    log = replace(
        reading.log,
        findings=(*logs.findings, *reading.findings, *limits, *excitation(logs, joints.layout)),
        warm_up=history_steps(task),
        conventions=reading.conventions,
        conditions=conditions,
    )
    return replace(task, conditions=conditions.names if conditions else ()), log, reading


def _read_conditions(
    config: FitConfig, tables: list[Table], model: mujoco.MjModel
) -> tuple[Conditions | None, np.ndarray | None]:
    """The logs' conditions, and which set each table has."""
    if not config.conditions:
        return None, None
    rows = read_conditions(Path(config.conditions), [table.name for table in tables])
    conditions, sets = Conditions.parse(rows, model)
    for name in conditions.names:
        if name.partition(":")[0] in _NO_CONDITIONS:
            raise InputError(f"{name} cannot differ between logs. Take it out of --conditions.")
    return conditions, sets


def _convert_command_ranges(robot: Robot, reading: Reading, offsets: np.ndarray) -> None:
    """Commands keep the log's zeros and units, so the ranges that clamp them must follow."""
    joints = reading.joints
    shifts = np.where(joints.servos, offsets[joints.driven], 0)
    for index in np.flatnonzero(reading.model.actuator_ctrllimited).tolist():
        name = joints.layout.driven[index][0]
        gain = reading.starts.get(f"gain:{name}", 1.0)
        if shifts[index] or gain != 1:
            actuator = robot.spec.actuators[command_actuators(reading.model)[index]]
            actuator.inheritrange = 0
            actuator.ctrlrange = reading.model.actuator_ctrlrange[index] / gain + shifts[index]
            robot.changes.append(f"The ctrlrange of {name} was converted to the log's commands.")
