"""What a model says about the joints and the commands that its logs hold."""

from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np

from calib.datasets.robot.columns import Layout
from calib.models.mujoco.actuators import (
    NO_JOINT,
    actuator_name,
    command_actuators,
    command_inputs,
    command_joints,
    position_driven,
)

PAST_LIMIT = 0.1  # rad or m; MuJoCo's limits are soft, and an encoder has an offset
_GLITCHES = 0.005  # the share of samples at either end that a joint's extent leaves out


@dataclass(frozen=True)
class Joints:
    layout: Layout
    ids: np.ndarray  # (joints,) in the model
    hinges: np.ndarray  # (joints,) bool
    ranges: np.ndarray  # (joints, 2), infinite where a joint has no limit
    nominal_ranges: np.ndarray  # the same, even where a limit is switched off; 0 for no range
    servos: np.ndarray  # (commands,) bool: the command is its joint's target position
    speeds: np.ndarray  # (commands,) bool: it is its joint's target velocity

    @classmethod
    def of(cls, model: mujoco.MjModel, names: list[str]) -> Joints:
        ids = np.array([model.joint(name).id for name in names])
        numbers, targets = {int(joint): n for n, joint in enumerate(ids)}, command_joints(model)
        driven = [
            (actuator_name(model, actuator), numbers.get(joint))
            for actuator, joint in zip(command_actuators(model).tolist(), targets, strict=True)
        ]
        by_position = position_driven(model)
        kinds = set(by_position.tolist())
        return cls(
            Layout(names, driven, kinds.pop() if len(kinds) == 1 else None, model.nq > model.nv),
            ids,
            model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_HINGE,
            np.where(model.jnt_limited[ids, None], model.jnt_range[ids], [-np.inf, np.inf]),
            model.jnt_range[ids],
            by_position & (targets != NO_JOINT),
            (np.array(command_inputs(model)) == "vel") & (targets != NO_JOINT),
        )

    @classmethod
    def unmodelled(cls, names: list[str]) -> Joints:
        """With no model to ask: joints with no limits, each with one command."""
        count, unknown = len(names), np.zeros(len(names), bool)
        layout = Layout(names, [(name, number) for number, name in enumerate(names)])
        unlimited = np.tile([-np.inf, np.inf], (count, 1))
        return cls(
            layout, np.arange(count), unknown, unlimited, np.zeros((count, 2)), unknown, unknown
        )

    @property
    def names(self) -> list[str]:
        return list(self.layout.joints)

    @cached_property
    def driven(self) -> np.ndarray:
        """(commands,) the number of each one's joint, or NO_JOINT."""
        return np.array([NO_JOINT if joint is None else joint for _, joint in self.layout.driven])

    def of_columns(self, role: str) -> np.ndarray:
        """The number of the joint that each of a role's columns belongs to."""
        return self.driven if role == "ctrl" else np.arange(len(self.ids))

    def beyond_limits(self, positions: np.ndarray) -> np.ndarray:
        """(joints,) bool, given (samples, joints) positions."""
        low, high = extent(positions)
        return (low < self.ranges[:, 0] - PAST_LIMIT) | (high > self.ranges[:, 1] + PAST_LIMIT)


def extent(positions: np.ndarray) -> np.ndarray:
    """(2, joints): the lowest and the highest position of each joint, but for glitches."""
    return np.quantile(positions, [_GLITCHES, 1 - _GLITCHES], axis=0)
