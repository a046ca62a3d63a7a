"""Jacobians by forward differences, with colouring.

    J[:, i] = (f(x + h_i e_i) - f(x)) / h_i

Inputs that reach no output in common share a colour, and one simulation shifts them all (Curtis,
Powell and Reid, 1974). The limbs of a fixed base are such inputs, unless they can touch.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import ArrayLike

from calib.models.model import Model
from calib.models.mujoco.actuators import NO_JOINT, actuator_joints
from calib.models.mujoco.parameters import model_field
from calib.models.parameters import Parameter

_NO_EFFECT = 1e-7  # of the largest column: the rounding of a narrow difference
_DEPENDENT = 1e-6  # an eigenvalue of the correlations: the columns agree to a part in 1,000
_NARROW_STEP = 1e-6  # far above float64's rounding, and seldom across a contact's onset
_SHARED = -1  # the block of an input that can reach every output


class Colouring(NamedTuple):
    colours: np.ndarray  # (inputs,) the simulation that shifts each
    sparsity: np.ndarray  # (outputs, inputs) bool: where the Jacobian can be other than zero

    @classmethod
    def of(cls, input_blocks: np.ndarray, output_blocks: np.ndarray) -> Colouring:
        """For a Jacobian in which an input reaches only the outputs of its own block."""
        taken, colours = Counter[int](), np.zeros(len(input_blocks), int)
        for index, block in enumerate(input_blocks.tolist()):
            colours[index], taken[block] = taken[block], taken[block] + 1
        colours[input_blocks != _SHARED] += taken[_SHARED]
        return cls(colours, (output_blocks[:, None] == input_blocks) | (input_blocks == _SHARED))

    @classmethod
    def dense(cls, inputs: int) -> Colouring:
        return cls(np.arange(inputs), np.ones((1, inputs), bool))

    @property
    def size(self) -> int:
        return int(self.colours.max(initial=-1)) + 1

    def of_outputs(self, outputs: np.ndarray | slice) -> Colouring:
        return self._replace(sparsity=self.sparsity[outputs])


def jacobian(
    changes: Callable[[np.ndarray], ArrayLike], steps: np.ndarray, colouring: Colouring
) -> np.ndarray:
    """(rows, outputs, inputs), for `steps` of shape (inputs,), or (rows, inputs).

    `changes(shifts)` is given a shift like `steps` for each colour, and returns how the outputs
    change under each, (colours, rows, outputs).
    """
    shifts = np.array([steps * (colouring.colours == colour) for colour in range(colouring.size)])
    by_colour = np.moveaxis(np.asarray(changes(shifts)), 0, -1)
    return by_colour[..., colouring.colours] * (colouring.sparsity / steps[..., None, :])


def narrow_steps(model: Model) -> np.ndarray:
    """For each free parameter, in units of its scale."""
    return np.maximum(_NARROW_STEP, [p.least_step / p.scale for p in model.free])


def null_space(curvature: np.ndarray) -> np.ndarray:
    """(inputs, k): the combinations of inputs that have no effect, although each has one."""
    norms = np.sqrt(np.diag(curvature))
    norms[dead := norms <= _NO_EFFECT * norms.max()] = np.inf
    sizes, vectors = np.linalg.eigh(curvature / np.outer(norms, norms) + np.diag(dead))
    return vectors[:, sizes < _DEPENDENT] / norms[:, None]


def state_blocks(model: mujoco.MjModel) -> np.ndarray:
    """For each entry of qpos and qvel, its block: a set of trees that feels no other."""
    links = model.neq or model.ntendon or model.npair or model.nflex
    if model.ntree < 2 or model.nq != model.nv or links or NO_JOINT in actuator_joints(model):
        return np.zeros(model.nq + model.nv, int)
    return np.tile(_tree_blocks(model)[model.dof_treeid], 2)


def _tree_blocks(model: mujoco.MjModel) -> np.ndarray:
    """Trees are in one block if their geoms may collide."""
    trees = model.body_treeid[model.geom_bodyid]
    types, affinities = np.array(
        [
            [np.bitwise_or.reduce(bits[trees == tree]) for tree in range(model.ntree)]
            for bits in (model.geom_contype, model.geom_conaffinity)
        ]
    )
    may_touch = (types[:, None] & affinities) != 0
    return scipy.sparse.csgraph.connected_components(may_touch, directed=False)[1]


def parameter_colouring(model: mujoco.MjModel, parameters: Sequence[Parameter]) -> Colouring:
    """For the Jacobian of the state by the parameters."""
    states = state_blocks(model)
    if not states.any():
        return Colouring.of(np.zeros(len(parameters), int), states)
    joints = states[model.jnt_dofadr]
    # By the first word of a field's name, the block of each of its rows.
    owners = dict.fromkeys(("dof", "jnt", "qpos", "qpos0"), joints)
    owners["body"] = np.where(
        model.body_treeid < 0, _SHARED, states[model.tree_dofadr[model.body_treeid]]
    )
    owners["actuator"] = joints[actuator_joints(model)]
    blocks = []
    for parameter in parameters:
        touched = set()
        for target in parameter.targets:
            owner = owners.get(target.field.partition("_")[0])
            rows = target.entries // model_field(model, target.field)[0].size
            touched |= {_SHARED} if owner is None else set(owner[rows].tolist())
        blocks.append(touched.pop() if len(touched) == 1 else _SHARED)
    return Colouring.of(np.array(blocks, int), states)
