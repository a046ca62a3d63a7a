"""The orders in which other software lists a robot's joints."""

from collections.abc import Iterator
from itertools import combinations, permutations

import mujoco
import numpy as np

from calib.datasets.robot.joints import Joints

type Order = tuple[int, ...]  # for each of the model's joints, the log's column
_ALL_ORDERS_UP_TO = 4  # joints or limbs, which have 24 orders


def usual_orders(model: mujoco.MjModel, joints: Joints) -> list[Order]:
    """Limbs exchanged, by name as in ROS, breadth first as in Isaac Lab, and backwards."""
    parents = _parents(model, joints)
    depths = [len(_path(joint, parents)) for joint in range(len(parents))]
    count, by_depth = len(parents), np.argsort(depths, kind="stable")
    listings = [np.argsort(joints.names), by_depth, np.arange(count)[::-1]]
    by_depth_and_name = np.lexsort((joints.names, depths))
    orders = [*_limb_orders(parents), *map(np.argsort, [*listings, by_depth_and_name])]
    return list(dict.fromkeys(tuple(order.tolist()) for order in orders))


def rearrangements(count: int) -> Iterator[Order]:
    """Every order of a few items, or else every exchange of two."""
    if count <= _ALL_ORDERS_UP_TO:
        yield from permutations(range(count))
        return
    for first, second in combinations(range(count), 2):
        yield tuple({first: second, second: first}.get(item, item) for item in range(count))


def _limb_orders(parents: list[int]) -> Iterator[np.ndarray]:
    """A limb is all that one joint carries. Those of one size on one parent can be confused."""
    limbs: dict[tuple[int, int], list[list[int]]] = {}
    for root, parent in enumerate(parents):
        limb = [joint for joint in range(len(parents)) if root in _path(joint, parents)]
        limbs.setdefault((parent, len(limb)), []).append(limb)
    for group in map(np.array, limbs.values()):
        for arrangement in rearrangements(len(group)):
            order = np.arange(len(parents))
            order[group] = group[list(arrangement)]
            yield order


def _parents(model: mujoco.MjModel, joints: Joints) -> list[int]:
    """The number of the joint that carries each joint, or -1."""
    dofs = model.jnt_dofadr[joints.ids].tolist()
    return [dofs.index(p) if (p := model.dof_parentid[dof]) in dofs else -1 for dof in dofs]


def _path(joint: int, parents: list[int]) -> list[int]:
    return [] if joint < 0 else [joint, *_path(parents[joint], parents)]
