"""Checking a log's velocities and its excitation."""

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.datasets.robot.columns import Layout
from calib.datasets.robot.joints import extent
from calib.datasets.robot.logs import Logs

STILL = 0.02  # rad or m; a joint with a smaller extent shows little but its encoder's noise
CORRELATED = 0.9  # two signals with more are taken for one motion, in whatever units
SAME_UNIT = (0.7, 1.4)  # the ratios that filtering and noise can give two readings of one motion
_SPAN = 5  # samples over which a change in position outweighs the encoder's noise
_COPIED = 0.9  # of the rows in which a joint moves; no real servo is exactly on its target so often
_ONE_WAY = 0.05  # of the travel in the other direction; so little is noise or settling


def displacements(logs: Logs) -> tuple[np.ndarray, np.ndarray]:
    """(spans, joints) twice: how far the joints move by the velocities, and by the positions."""
    integrated, moved = [], []
    for stretch in logs.stretches:
        speeds = (stretch["qvel"][1:] + stretch["qvel"][:-1]) / 2
        path = np.cumsum(speeds * np.diff(stretch["time"], axis=0), axis=0)
        integrated.append(np.diff(path[::_SPAN], axis=0))
        moved.append(np.diff(stretch["qpos"][1::_SPAN], axis=0))
    return np.vstack(integrated), np.vstack(moved)


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column of the first with each of the second. A constant column has 0."""
    x, y = (part - part[:1] for part in (first, second))  # makes a constant column exactly zero
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    sizes = np.outer(np.linalg.norm(x, axis=0), np.linalg.norm(y, axis=0))
    return x.T @ y / np.where(sizes > 0, sizes, 1)


def velocity_ratios(logs: Logs, least_correlation: float = CORRELATED) -> np.ndarray:
    """Each velocity over its position's rate of change, or NaN where the two are not alike."""
    x, y = displacements(logs)
    alike = np.abs(correlations(x, y).diagonal()) > least_correlation
    return (x * y).sum(axis=0) / np.where(alike, (y * y).sum(axis=0), np.nan)


def check_velocities(logs: Logs) -> None:
    """Velocities in other units than the positions and the time would spoil a fit in silence."""
    if "qvel" not in logs.columns:
        return
    for name, ratio in zip(logs.columns["qvel"], velocity_ratios(logs), strict=True):
        if ratio < SAME_UNIT[0] or ratio > SAME_UNIT[1]:
            clock = f"If the clock is wrong, the rate is {ratio / logs.timing.period:.3g} Hz. "
            raise InputError(
                f"The column {name} of {logs.name} is {ratio:.3g} times the rate at which its "
                f"position changes. {clock * bool(ratio > 0)}Check --rate or --time_unit, give the "
                "column's --scale or --sign, or leave velocities out with --columns qvel=none."
            )


def copied_commands(logs: Logs) -> list[Finding]:
    """Some recorders fill the commands with the positions, which then say nothing of a motor."""
    if logs.joined("ctrl").shape != logs.joined("qpos").shape:
        return []
    for shift, which in ((1, "next"), (0, "same")):
        equal, moving = 0, 0
        for stretch in logs.stretches:
            positions, commands = stretch["qpos"], stretch["ctrl"][:-1]
            moves = np.diff(positions, axis=0).any(axis=1)
            copies = (commands == positions[shift:][: len(commands)]).all(axis=1)
            equal += int(copies[moves].sum())
            moving += int(moves.sum())
        if equal > _COPIED * moving:
            message = f"rows have as their command only the {which} row's position"
            return [Finding("copied_commands", equal, message)]
    return []


def excitation(logs: Logs, layout: Layout) -> list[Finding]:
    """A parameter shows only in motion that depends on it."""
    moves = np.vstack([np.diff(stretch["qpos"][::_SPAN], axis=0) for stretch in logs.stretches])
    rising, falling = moves.clip(0, None).sum(axis=0), -moves.clip(None, 0).sum(axis=0)
    still = np.ptp(extent(logs.joined("qpos")), axis=0) < STILL
    one_way = ~still & (np.minimum(rising, falling) < _ONE_WAY * np.maximum(rising, falling))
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
