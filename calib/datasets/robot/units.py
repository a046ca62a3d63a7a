"""From logged numbers to the model's: value = sign * scale * (logged - zero)."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from calib.core.errors import InputError
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import Logs
from calib.datasets.tables import normalise
from calib.models.mujoco.actuators import NO_JOINT
from calib.models.robot.config import RobotConfig

JOINT_ROLES = ("qpos", "qvel", "ctrl")
DEGREE = np.pi / 180
FULL_SCALE = 100.0  # of LeRobot's normalised positions
_GRIPPER = re.compile("gripper|jaw", re.IGNORECASE)


class Conversion(NamedTuple):
    """Each has an entry for every column of one role. The fields are named as the options are."""

    sign: np.ndarray
    scale: np.ndarray
    zero: np.ndarray


def convert(logs: Logs, joints: Joints, config: RobotConfig) -> Logs:
    """The logs in the model's units, directions and zeros."""
    found = conversions(logs, joints, config)
    stretches = [
        stretch | {r: c.sign * c.scale * (stretch[r] - c.zero) for r, c in found.items()}
        for stretch in logs.stretches
    ]
    timing = logs.timing
    if "time" in found:
        timing = timing._replace(period=timing.period * float(found["time"].scale[0]))
    return replace(logs, stretches=stretches, timing=timing)


def conversions(logs: Logs, joints: Joints, config: RobotConfig) -> dict[str, Conversion]:
    """For each role. What is stated for a column wins over --degrees and --normalised."""
    found = {
        role: _by_units(role, len(names), joints, config)
        for role, names in logs.columns.items()
        if role in (*JOINT_ROLES, "time")
    }
    for option in Conversion._fields:
        for column, value in stated(option, logs, joints, config).items():
            for role, conversion in found.items():
                getattr(conversion, option)[np.array(logs.columns[role]) == column] = value
    return found


def stated(option: str, logs: Logs, joints: Joints, config: RobotConfig) -> dict[str, float]:
    """The value that --sign, --scale or --zero gives each column. A later entry wins."""
    values: dict[str, float] = {}
    for key, value in getattr(config, option).items():
        if not (columns := _named_columns(normalise(key), option, logs, joints)):
            raise InputError(
                f"--{option} names {key}, which is neither a joint nor a column of positions, "
                f"velocities or commands in {logs.name}. The joints are {', '.join(joints.names)}."
            )
        values |= dict.fromkeys(columns, value)
    return values


def normalised_spans(joints: Joints) -> np.ndarray:
    """(joints, 2): what LeRobot logs at the two ends of each joint's range."""
    return np.array([[0 if _GRIPPER.search(n) else -FULL_SCALE, FULL_SCALE] for n in joints.names])


def normalised_units(joints: Joints) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's scale and zero, which map LeRobot's span on the joint's range."""
    spans, ranges = normalised_spans(joints), joints.nominal_ranges
    if unlimited := [n for n, ends in zip(joints.names, ranges, strict=True) if not ends.any()]:
        raise InputError(
            f"--normalised maps the log on each joint's range, and {unlimited[0]} has none. Give "
            "it one in the model, or give --scale and --zero instead."
        )
    scale = np.ptp(ranges, axis=1) / np.ptp(spans, axis=1)
    return scale, spans[:, 0] - ranges[:, 0] / scale


def _by_units(role: str, count: int, joints: Joints, config: RobotConfig) -> Conversion:
    sign, scale, zero = np.ones(count), np.ones(count), np.zeros(count)
    if role in JOINT_ROLES and (config.degrees or config.normalised):
        owners = joints.of_columns(role)
        positions = joints.servos if role == "ctrl" else np.full(count, role == "qpos")
        kinematic = positions | (joints.speeds if role == "ctrl" else True)
        if config.normalised:
            scales, zeros = normalised_units(joints)
        else:
            scales, zeros = np.where(joints.hinges, DEGREE, 1), np.zeros(len(joints.ids))
        scale = np.where(kinematic, scales[owners], scale)
        zero = np.where(positions, zeros[owners], zero)
    return Conversion(sign, scale, zero)


def _named_columns(key: str, option: str, logs: Logs, joints: Joints) -> list[str]:
    """The columns that `key` names, or else those of the joints that it names."""
    roles = [role for role in JOINT_ROLES if role in logs.columns]
    columns = [column for role in roles for column in logs.columns[role]]
    if key in columns or (option == "scale" and key in logs.columns.get("time", ())):
        return [key]
    if matches := [column for column in columns if fnmatchcase(column, key)]:
        return matches
    named = np.array([fnmatchcase(normalise(name), key) for name in joints.names])
    for role in roles:
        owners = joints.of_columns(role)
        applies = named[owners] & (owners != NO_JOINT)
        if role == "ctrl" and option != "sign":  # a torque shares only its joint's direction
            applies &= joints.servos
        if (role, option) != ("qvel", "zero"):
            matches += np.array(logs.columns[role])[applies].tolist()
    return matches
