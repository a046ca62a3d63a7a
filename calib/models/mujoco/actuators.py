"""What a MuJoCo model's actuators drive, and what their commands mean.

A command is one entry of `ctrl`. Most actuators take one, but a `pid` or a `dcmotor` can take
several, such as a target position and a target velocity, or none.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from calib.models.mujoco.errors import quiet_mujoco

NO_JOINT = -1
# The bits of an actuator's `ctrlspec`, in the order of its commands.
INPUTS = {
    name: int(getattr(mujoco.mjtCtrlInput, f"mjINPUT_{name.upper()}"))
    for name in ("pos", "vel", "ff", "voltage")
}
# Columns of a dcmotor's `gainprm`.
RESISTANCE, MOTOR_KP, MOTOR_KD = 0, 4, 6


class Feedback(NamedTuple):
    """Where an actuator keeps the gains of its force, -kp * position - kd * velocity."""

    field: str
    kp: int  # columns
    kd: int
    sign: float  # of the entries, for positive gains


def is_dc_motor(model: mujoco.MjModel) -> np.ndarray:
    return model.actuator_gaintype == mujoco.mjtGain.mjGAIN_DCMOTOR


def feedback(model: mujoco.MjModel, actuator: int) -> Feedback | None:
    """None unless the actuator is a servo, which pulls towards a position."""
    if is_dc_motor(model)[actuator]:
        found = Feedback("actuator_gainprm", MOTOR_KP, MOTOR_KD, 1.0)
    elif model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE:
        found = Feedback("actuator_biasprm", 1, 2, -1.0)
    else:
        return None
    return found if found.sign * getattr(model, found.field)[actuator, found.kp] > 0 else None


def actuator_joints(model: mujoco.MjModel) -> np.ndarray:
    """The joint of each actuator, or NO_JOINT where it acts on a tendon, a site or a body."""
    kinds = [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
    return np.where(np.isin(model.actuator_trntype, kinds), model.actuator_trnid[:, 0], NO_JOINT)


def servo_stiffness(model: mujoco.MjModel, joint: int) -> float:
    """The sum of kp over the servos on the joint."""
    total = 0.0
    for actuator in np.flatnonzero(actuator_joints(model) == joint).tolist():
        if found := feedback(model, actuator):
            total += found.sign * float(getattr(model, found.field)[actuator, found.kp])
    return total


def actuator_name(model: mujoco.MjModel, actuator: int) -> str:
    """Its own name, or else its joint's."""
    joint = actuator_joints(model)[actuator]
    name = model.actuator(actuator).name or (joint != NO_JOINT and model.joint(joint).name)
    return name or f"actuator{actuator}"


def moment_arms(model: mujoco.MjModel) -> np.ndarray:
    """(actuators, nv) in the reference pose."""
    data, arms = mujoco.MjData(model), np.zeros((model.nout, model.nv))
    with quiet_mujoco():
        mujoco.mj_fwdPosition(model, data)
    layout = data.moment_rownnz, data.moment_rowadr, data.moment_colind
    mujoco.mju_sparse2dense(arms, data.actuator_moment, *layout)
    return arms


def driven_dofs(model: mujoco.MjModel) -> np.ndarray:
    """(nv,) bool: an actuator has a moment arm on it, directly or through a tendon or a site."""
    return moment_arms(model).any(axis=0)


def command_actuators(model: mujoco.MjModel) -> np.ndarray:
    """(nu,) the actuator that takes each command."""
    return np.repeat(np.arange(model.nactuator), model.actuator_ctrlnum)


def command_joints(model: mujoco.MjModel) -> np.ndarray:
    """(nu,) the joint that each command drives, or NO_JOINT."""
    return actuator_joints(model)[command_actuators(model)]


def command_inputs(model: mujoco.MjModel) -> list[str | None]:
    """For each command, its name among INPUTS, if its actuator declares one."""
    return [
        mujoco.mj_actuatorInputName(model, actuator, index)
        for actuator, count in enumerate(model.actuator_ctrlnum.tolist())
        for index in range(count)
    ]


def position_driven(model: mujoco.MjModel) -> np.ndarray:
    """(nu,) bool: the command is a servo's target position."""
    pairs = zip(command_actuators(model).tolist(), command_inputs(model), strict=True)
    return np.array([kind in (None, "pos") and bool(feedback(model, a)) for a, kind in pairs], bool)
