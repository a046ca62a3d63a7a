"""Velocities and targets that disagree with the positions in their order, sign, unit or zero.

These checks need no dynamics, so they also serve a robot that walks. The positions are taken as
right, unless both of the other roles contradict them.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from calib.datasets.robot.checks import (
    CORRELATED,
    SAME_UNIT,
    correlations,
    displacements,
    velocity_ratios,
)
from calib.datasets.robot.units import DEGREE, normalised_units
from calib.datasets.robot.wrapping import TURN
from calib.models.mujoco.actuators import command_actuators
from calib.problems.conventions.clock import clock_from_velocities
from calib.problems.conventions.orders import usual_orders
from calib.problems.conventions.reading import Reading

_SECONDS_TO_FOLLOW = 1.0  # in a shorter log, a servo may not yet have reached its target
_VELOCITY_UNITS = (1.0, DEGREE, 1 / DEGREE, TURN / 60)  # the last is a revolution a minute
_LAGS = np.linspace(0, 0.2, 6)  # s; a servo follows its target within this time
_MOST_ROWS = 5000  # are enough for a correlation
_RELATED = 0.5  # a servo under load still correlates this well with its target
_OPPOSED = 0.7  # the floor can push a leg against its target, but not this consistently
_BENEFIT = 0.05  # of correlation, given to the order as it stands: legs often move alike
_FEWER_ERRORS = 0.5  # another order must leave at most this share of the missing correlation
# One joint's correlation can gain this much by chance, but not the mean of so many joints.
_LOOSE_GAIN, _MANY = 0.2, 6
_FAR_OFF = 5.0  # times larger or smaller; resonance and load change a servo's amplitude less
_SAG = 0.35  # rad; a servo under load stays this near its target, on average


def align(reading: Reading) -> Reading:
    if not reading.config.find_conventions:
        return reading
    return _align_targets(_align_velocities(_align_positions(reading)))


def _align_positions(reading: Reading) -> Reading:
    """Where velocities and targets agree with each other, the positions are the odd ones out."""
    joints = reading.joints
    if "qvel" not in reading.raw.columns or not joints.servos.any():
        return reading
    driven, order = joints.driven[joints.servos], _best_order(_velocity_match(reading))
    if (order[driven] == driven[_target_order(reading)]).all():
        reading = _with_order(reading, "qpos", np.argsort(order), "velocities and targets")
    signs = np.ones(len(order))
    signs[driven] = np.where(_opposed(reading) & (velocity_ratios(reading.logs)[driven] < 0), -1, 1)
    return _with_factors(reading, "qpos", signs, 0 * signs, "velocities and targets")


def _align_velocities(reading: Reading) -> Reading:
    if "qvel" not in reading.raw.columns:
        return reading
    reading = _with_order(reading, "qvel", _best_order(_velocity_match(reading)), "positions")
    # A clock that is ten times slow mimics revolutions a minute, and only the dynamics can tell.
    if (timed := clock_from_velocities(reading)).config != reading.config:
        reading = timed
    ratios = velocity_ratios(reading.logs)
    factors = np.ones(len(ratios))
    for unit in _VELOCITY_UNITS:
        matches = (SAME_UNIT[0] < np.abs(ratios) * unit) & (np.abs(ratios) * unit < SAME_UNIT[1])
        factors[matches] = unit * np.sign(ratios[matches])
    return clock_from_velocities(_with_factors(reading, "qvel", factors, 0 * factors, "positions"))


def _align_targets(reading: Reading) -> Reading:
    joints = reading.joints
    if not joints.servos.any():
        return reading
    servos, count = np.flatnonzero(joints.servos), len(joints.servos)
    order = np.arange(count)
    order[servos] = servos[_target_order(reading)]
    reading = _unless_worse(reading, _with_order(reading, "ctrl", order, "positions"))

    factors, shifts = np.ones(count), np.zeros(count)
    factors[servos] = np.where(_opposed(reading), -1, 1)
    follows = _target_match(reading).max(axis=0).diagonal() > CORRELATED
    targets, positions = reading.logs.joined("ctrl"), reading.logs.joined("qpos")
    gears = reading.model.actuator_gear[command_actuators(reading.model)[servos], 0]
    for servo in servos[follows & (gears == 1)].tolist():
        joint = int(joints.driven[servo])
        target, position = factors[servo] * targets[:, servo], positions[:, joint]
        if found := _target_unit(reading, joint, target, position):
            factors[servo], shifts[servo] = factors[servo] * found[0], factors[servo] * found[1]
        elif len(target) * reading.period >= _SECONDS_TO_FOLLOW:
            reading = reading.undecided(
                1,
                f"column moves {target.std() / position.std():.3g} times as far as the joint "
                f"{joints.names[joint]}: {reading.raw.columns['ctrl'][servo]}; if it is in other "
                "units than the position, give its --scale and --zero",
            )
    return _unless_worse(reading, _with_factors(reading, "ctrl", factors, shifts, "positions"))


def _target_unit(
    reading: Reading, joint: int, target: np.ndarray, position: np.ndarray
) -> tuple[float, float] | None:
    """The factor and the shift that lay a target on its joint's position, if any is known."""
    joints, ratio = reading.joints, target.std() / position.std()
    if 1 / _FAR_OFF < ratio < _FAR_OFF:
        gap = float(np.median(target - position))
        quarters = TURN / 4 * round(gap / (TURN / 4))
        return 1.0, quarters if joints.hinges[joint] and abs(gap - quarters) < _SAG else 0.0
    units = [(DEGREE, 0.0), (1 / DEGREE, 0.0)] if joints.hinges[joint] else []
    if np.isfinite(joints.ranges).all():
        scales, zeros = normalised_units(joints)
        units.append((float(scales[joint]), float(zeros[joint])))
    fitting = [
        (factor, shift)
        for factor, shift in units
        if SAME_UNIT[0] < factor * ratio < SAME_UNIT[1]
        and abs(np.median(factor * (target - shift) - position)) < _SAG
    ]
    return fitting[0] if len(fitting) == 1 else None


def _velocity_match(reading: Reading) -> np.ndarray:
    """(positions, velocities)"""
    integrated, moved = displacements(reading.logs)
    return np.abs(correlations(moved, integrated))


def _target_match(reading: Reading) -> np.ndarray:
    """(2, servos' positions, their targets): the best correlation at any lag, for either sign."""
    joints, logs = reading.joints, reading.logs
    positions = logs.joined("qpos")[:, joints.driven[joints.servos]]
    targets, stride = logs.joined("ctrl")[:, joints.servos], len(positions) // _MOST_ROWS + 1
    lags = np.unique((_LAGS / logs.timing.period).astype(int).clip(0, len(positions) // 2))
    found = np.array(
        [correlations(positions[k::stride], targets[: len(targets) - k : stride]) for k in lags]
    )
    # Half a cycle later, any periodic motion looks opposed to its target.
    alike, opposed = found.max(axis=0), -found.min(axis=0)
    return np.array([alike, np.where(alike < 0, opposed, 0)])


def _target_order(reading: Reading) -> np.ndarray:
    """Legs that bear weight follow their targets loosely, but well enough to tell whole limbs."""
    joints, match = reading.joints, _target_match(reading).max(axis=0)
    order, same = _best_order(match), np.arange(len(match))
    if (order != same).any() or sorted(joints.driven[joints.servos]) != list(
        range(len(joints.ids))
    ):
        return order
    driven = joints.driven[joints.servos]
    orders = np.argsort(driven)[np.array(usual_orders(reading.model, joints))[:, driven]]
    gains = (match[same, orders] - match.diagonal()).sum(axis=1)
    best = orders[gains.argmax()]
    moved = (best != same).sum()
    return best if moved >= _MANY and gains.max() > _LOOSE_GAIN * moved else same


def _opposed(reading: Reading) -> np.ndarray:
    """(servos,) bool: the joint moves against its target."""
    return _target_match(reading)[1].diagonal() > _OPPOSED


def _best_order(match: np.ndarray) -> np.ndarray:
    """For each row, the column that belongs to it. They stay as they are unless that is clear."""
    same = np.arange(len(match))
    order = linear_sum_assignment(match + _BENEFIT * np.eye(len(match)), maximize=True)[1]
    moved = order != same
    before, after = match[same, same][moved], match[same, order][moved]
    clear = (after > _RELATED).all() and (1 - after).sum() < _FEWER_ERRORS * (1 - before).sum()
    return order if clear else same


def _with_order(reading: Reading, role: str, order: np.ndarray, others: str) -> Reading:
    if not (count := int((order != np.arange(len(order))).sum())):
        return reading
    other = reading.reordered(role, order)
    mistake = f"columns of {role} are in another order than the {others}"
    action = f"read as with --columns {role}={other.config.columns[role]}"
    return reading.corrected(other, "order", count, mistake, action)


def _with_factors(
    reading: Reading, role: str, factors: np.ndarray, shifts: np.ndarray, others: str
) -> Reading:
    if not len(changed := np.flatnonzero((factors != 1) | (shifts != 0))):
        return reading
    names = [reading.raw.columns[role][index] for index in changed]
    formulas = [
        f"{factor:.4g} * ".removeprefix("1 * ") + (f"({name} {-shift:+.4g})" if shift else name)
        for name, factor, shift in zip(names, factors[changed], shifts[changed], strict=True)
    ]
    mistake = f"columns differ from the {others} in sign, unit or zero ({', '.join(names)})"
    other = reading.rescaled(role, factors, shifts)
    return reading.corrected(other, "units", len(names), mistake, f"read as {', '.join(formulas)}")


def _unless_worse(reading: Reading, other: Reading) -> Reading:
    """A soft servo can stray from its target for good reason, which its dynamics then show."""
    if other is reading or not (reading.residuals and other.residuals):
        return other
    return reading if reading.residuals.beats(other.residuals) else other
