"""What a MuJoCo model's actuators drive."""

import mujoco
import numpy as np

from calib.models.mujoco.errors import quiet_mujoco

NO_JOINT = -1


def actuator_joints(model: mujoco.MjModel) -> np.ndarray:
    """The joint of each actuator, or NO_JOINT where it acts on a tendon, a site or a body."""
    kinds = [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
    return np.where(np.isin(model.actuator_trntype, kinds), model.actuator_trnid[:, 0], NO_JOINT)


def driven_dofs(model: mujoco.MjModel) -> np.ndarray:
    """(nv,) bool: an actuator has a moment arm on it, directly or through a tendon or a site."""
    data = mujoco.MjData(model)
    with quiet_mujoco():
        mujoco.mj_fwdPosition(model, data)
    return np.isin(np.arange(model.nv), data.moment_colind[: data.moment_rownnz.sum()])


def position_driven(model: mujoco.MjModel) -> np.ndarray:
    """Which actuators are servos, whose command is a target position."""
    affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    return affine & (model.actuator_biasprm[:, 1] < 0)
