"""Undoing the jumps of angles and targets that were logged within one turn."""

from dataclasses import replace

import numpy as np

from calib.datasets.log import Finding
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import Logs

TURN = 2 * np.pi
# A servo that really goes the long way round is more than a quarter turn from its target, whole
# turns aside, for much of the way. One that follows a wrapped target is hardly ever that far.
_NEAR, _MOSTLY = TURN / 4, 0.9


def unwrap(logs: Logs, joints: Joints) -> Logs:
    stretches, changed = [], {"qpos": set[int](), "ctrl": set[int]()}
    for stretch in logs.stretches:
        positions, commands = stretch["qpos"].copy(), stretch["ctrl"].copy()
        for joint in np.flatnonzero(joints.hinges):
            positions[:, joint] = _continuous(positions[:, joint], joints.ranges[joint])
        for actuator in np.flatnonzero(joints.servos & joints.hinges[joints.driven]):
            angles = positions[:, joints.driven[actuator]]
            commands[:, actuator] = _on_the_same_turn(commands[:, actuator], angles)
        stretches.append(stretch | {"qpos": positions, "ctrl": commands})
        for role, columns in changed.items():
            columns.update(np.flatnonzero((stretches[-1][role] != stretch[role]).any(axis=0)))
    names = [logs.columns[role][i] for role, columns in changed.items() for i in sorted(columns)]
    message = (
        f"columns are off by whole turns, as angles that wrap are; unwrapped: {', '.join(names)}"
    )
    findings = [Finding("wrapped", len(names), message)] * bool(names)
    return replace(logs, stretches=stretches, findings=[*logs.findings, *findings])


def _continuous(angles: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Without jumps, and on the turn that lies within the joint's limits."""
    continuous = np.unwrap(angles)
    if np.isinf(limits).any():
        return continuous
    moved = continuous - TURN * np.round((np.median(continuous) - limits.mean()) / TURN)
    before, after = (((limits[0] <= a) & (a <= limits[1])).mean() for a in (continuous, moved))
    return moved if before < 1 - _MOSTLY and after > _MOSTLY else continuous


def _on_the_same_turn(targets: np.ndarray, angles: np.ndarray) -> np.ndarray:
    turns = np.round((angles - targets) / TURN)
    nearest = targets + TURN * turns
    if turns.any() and np.quantile(np.abs(nearest - angles)[turns != 0], _MOSTLY) < _NEAR:
        return nearest
    return targets
