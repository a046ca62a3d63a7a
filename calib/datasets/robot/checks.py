"""Checking a log's units and its excitation."""

import re

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.datasets.robot.columns import Layout
from calib.datasets.robot.logs import Logs

_STILL = 0.02  # rad or m, between the 1st and the 99th percentile
_SPAN = 5  # samples over which a velocity is compared with the change in position


def check_radians(logs: Logs, layout: Layout, hinges: np.ndarray, ranges: np.ndarray) -> None:
    """`ranges` is (joints, 2) in radians, infinite where a joint has no limit."""
    for joint in np.flatnonzero(hinges).tolist():
        angles, column = logs.joined("qpos")[:, joint], logs.columns["qpos"][joint]
        low, high = np.quantile(angles, [0.01, 0.99])
        largest, limit = max(-low, high), np.abs(ranges[joint]).max()
        # A wheel turns on and on, but a limb that swings by several turns is unlikely.
        travel = np.abs(np.diff(angles[:: max(round(0.1 / logs.timing.period), 1)])).sum()
        swings = high - low > 8 * np.pi and largest <= 720 and travel > 3 * (high - low)
        if largest > limit + 2 * np.pi or swings or re.search(r"(?<![a-z])deg|°", column):
            raise InputError(
                f"The column {column} of {logs.name} reaches {largest:.4g} for the joint "
                f"{layout.joints[joint]}, which looks like degrees. Give --degrees, or if these "
                "are radians, --degrees false."
            )


def check_velocities(logs: Logs) -> None:
    """Velocities in other units than the positions and the time would spoil a fit in silence."""
    if "qvel" not in logs.columns:
        return
    moved, integrated = [], []
    for stretch in logs.stretches:
        speeds = (stretch["qvel"][1:] + stretch["qvel"][:-1]) / 2
        path = np.cumsum(speeds * np.diff(stretch["time"], axis=0), axis=0)
        integrated.append(np.diff(path[::_SPAN], axis=0))
        moved.append(np.diff(stretch["qpos"][1::_SPAN], axis=0))
    for name, x, y in zip(
        logs.columns["qvel"], np.vstack(integrated).T, np.vstack(moved).T, strict=True
    ):
        if (
            x.std()
            and y.std()
            and abs(np.corrcoef(x, y)[0, 1]) > 0.9
            and not 0.7 < (ratio := x @ y / (y @ y)) < 1.4
        ):
            raise InputError(
                f"The column {name} of {logs.name} is {ratio:.3g} times the rate at which its "
                "position changes. Check --rate or --time_unit and both columns' units, or leave "
                "velocities out with --columns qvel=none."
            )


def excitation(logs: Logs, layout: Layout) -> list[Finding]:
    """A parameter shows only in motion that depends on it."""
    low, high = np.quantile(logs.joined("qpos"), [0.01, 0.99], axis=0)
    moves = np.vstack([np.diff(stretch["qpos"][::_SPAN], axis=0) for stretch in logs.stretches])
    rising, falling = moves.clip(0, None).sum(axis=0), -moves.clip(None, 0).sum(axis=0)
    still = high - low < _STILL
    one_way = ~still & (np.minimum(rising, falling) < 0.05 * np.maximum(rising, falling))
    steady = np.ptp(logs.joined("ctrl"), axis=0) == 0
    actuators = [name for name, _ in layout.driven]
    kinds = [
        ("still", still, layout.joints, "joints hardly move, so their parameters will be weak"),
        ("one_way", one_way, layout.joints, "joints move one way only, which hides dry friction"),
        ("steady", steady, actuators, "commands never change, which hides gains and delay"),
    ]
    return [
        Finding(check, int(mask.sum()), f"{text}: {', '.join(np.array(names)[mask])}")
        for check, mask, names, text in kinds
        if mask.any()
    ]
