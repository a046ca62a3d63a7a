"""The messages that calib reads from a bag, as numbers.

`rosbags` turns a message's definition into Python code, and runs it. So a bag's own definitions
are never used: only the library's standard ones, and the one below.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from calib.datasets.robot.columns import is_about_commands

JOINT_STATE, IMU = "sensor_msgs/msg/JointState", "sensor_msgs/msg/Imu"
TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
ARRAYS = ("std_msgs/msg/Float64MultiArray", "std_msgs/msg/Float32MultiArray")
SCALARS = ("std_msgs/msg/Float64", "std_msgs/msg/Float32")
KINDS = (JOINT_STATE, IMU, TRAJECTORY, CONTROLLER_STATE, *ARRAYS, *SCALARS)
# Every release begins with these fields, and older ones call the third `desired`.
_CONTROLLER_STATE_START = """std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference"""
# The families of columns. No role takes `load` unasked, since a measured effort is no command.
POSITION = "position_{}"
MEASURED = (POSITION, "velocity_{}", "load_{}")
COMMANDED = ("position_command_{}", "velocity_command_{}", "effort_command_{}")
UNNAMED = "command_{}"
_IMU_FIELDS = {"orientation": "wxyz", "angular_velocity": "xyz", "linear_acceleration": "xyz"}
_IMU_FAMILIES = ("quat_{}", "gyro_{}", "accelerometer_{}")


class Sample(NamedTuple):
    family: str  # of columns, with {} for a label
    labels: tuple[str, ...]
    values: Sequence[float]
    ahead: int = 0  # ns after the message's stamp


def is_wanted(topic: str, kind: str) -> bool:
    """Bare numbers could be anything, so their topic must say that they are commands."""
    if kind in (*ARRAYS, *SCALARS):
        return is_about_commands(topic)
    return kind in KINDS


@cache
def decoder(kind: str, is_ros1: bool) -> Callable[[bytes], Any]:
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    if kind != CONTROLLER_STATE:
        whole = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
        return lambda raw: whole(raw, kind)
    store.register(get_types_from_msg(_CONTROLLER_STATE_START, kind))
    start = store.get_msgdef(kind)

    def decode_start(raw: bytes) -> Any:
        if is_ros1:
            return start.deserialize_ros1(raw, 0, start.cls, store)[0]
        # CDR's header has four bytes, and the second gives the byte order.
        decode = start.deserialize_cdr_le if raw[1] else start.deserialize_cdr_be
        return decode(raw[4:], 0, start.cls, store)[0]

    return decode_start


def stamp_of(message: Any) -> int:
    """In ns, and 0 where there is none."""
    return _nanoseconds(message.header.stamp) if hasattr(message, "header") else 0


def samples_in(message: Any, topic: str, kind: str) -> Iterator[Sample]:
    if kind == JOINT_STATE:
        families = COMMANDED if is_about_commands(topic) else MEASURED
        arrays = message.position, message.velocity, message.effort
        yield from _by_joint(families, message.name, arrays)
    elif kind in (TRAJECTORY, CONTROLLER_STATE):
        for point in message.points if kind == TRAJECTORY else [message.reference]:
            ahead = _nanoseconds(point.time_from_start) if kind == TRAJECTORY else 0
            arrays = point.positions, point.velocities, point.effort
            yield from _by_joint(COMMANDED, message.joint_names, arrays, ahead)
    elif kind == IMU:
        for (field, axes), family in zip(_IMU_FIELDS.items(), _IMU_FAMILIES, strict=True):
            if getattr(message, f"{field}_covariance")[0] != -1:  # which means "not measured"
                values = [getattr(getattr(message, field), axis) for axis in axes]
                yield Sample(f"{_words(topic)}_{family}", tuple(axes), values)
    elif kind in ARRAYS:
        yield Sample(UNNAMED, tuple(map(str, range(len(message.data)))), message.data.tolist())
    else:  # as in /arm/elbow_position_controller/command
        owner = _words(topic.rpartition("/")[0].rpartition("/")[2] or topic)
        label = re.sub(r"(_(position|velocity|effort))?_controller$", "", owner)
        yield Sample(UNNAMED, (label,), [message.data])


def _by_joint(
    families: Sequence[str], names: list[str], arrays: Sequence[np.ndarray], ahead: int = 0
) -> Iterator[Sample]:
    """A publisher leaves empty the arrays that it has no values for."""
    for family, values in zip(families, arrays, strict=True):
        if len(values) == len(names) > 0:
            yield Sample(family, tuple(names), values.tolist(), ahead)


def _nanoseconds(time: Any) -> int:
    return int(time.sec) * 10**9 + int(time.nanosec)


def _words(topic: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", topic.lower()))
