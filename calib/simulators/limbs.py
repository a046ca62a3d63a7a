"""Limbs that hang from a fixed base do not feel one another.

One simulation can therefore probe a parameter of every limb at once.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from calib.simulators.model_parameters import model_field
from calib.simulators.parameters import Parameter

_MANY = -1


class Probes(NamedTuple):
    """How to get the slopes by many inputs from few simulations."""

    groups: np.ndarray  # (inputs,) the simulation that probes each
    reach: np.ndarray  # (inputs, state) bool: the entries of the state that each can affect

    @classmethod
    def of(cls, limbs: np.ndarray, state_limbs: np.ndarray) -> Probes:
        taken, groups = Counter[int](), np.zeros(len(limbs), int)
        for index, limb in enumerate(limbs.tolist()):
            groups[index], taken[limb] = taken[limb], taken[limb] + 1
        groups[limbs != _MANY] += taken[_MANY]
        return cls(groups, (limbs[:, None] == state_limbs) | (limbs[:, None] == _MANY))

    @property
    def members(self) -> np.ndarray:
        """(simulations, inputs) bool"""
        return np.arange(self.groups.max(initial=-1) + 1)[:, None] == self.groups


def state_limbs(model: mujoco.MjModel) -> np.ndarray:
    """For each entry of qpos and qvel."""
    if model.ntree < 2 or model.neq or model.ntendon or model.nq != model.nv:
        return np.zeros(model.nq + model.nv, int)
    return np.tile(model.dof_treeid, 2)


def parameter_probes(model: mujoco.MjModel, parameters: Sequence[Parameter]) -> Probes:
    states = state_limbs(model)
    if not states.any():
        return Probes.of(np.zeros(len(parameters), int), states)
    joints = model.dof_treeid[model.jnt_dofadr]
    on_joints = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).all()
    owners = {
        "dof": model.dof_treeid,
        "jnt": joints,
        "qpos": joints,
        "qpos0": joints,
        "body": model.body_treeid,
    }
    owners |= {"actuator": joints[model.actuator_trnid[:, 0]]} if on_joints else {}
    limbs = []
    for parameter in parameters:
        touched = set()
        for target in parameter.targets:
            owner, field = (
                owners.get(target.field.partition("_")[0]),
                model_field(model, target.field),
            )
            touched |= (
                {_MANY} if owner is None else set(owner[target.entries // field[0].size].tolist())
            )
        limbs.append(touched.pop() if len(touched) == 1 else _MANY)
    return Probes.of(np.array(limbs, int), states)
