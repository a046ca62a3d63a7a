"""The unit of a LeRobot dataset, from the steps in which its positions change.

Its servos count 4096 ticks to a turn, and a dataset does not say how it scaled them:

    ticks        a step of 1
    degrees      a step of 360 / 4095, but a gripper stays normalised
    normalised   a step of 200 / the ticks of the joint's travel, or 100 / them for a gripper

So a step gives the radians in a unit, whatever the model says that the joint's range is.
"""

from pathlib import Path

import numpy as np

from calib.datasets.robot.lerobot import read_calibration
from calib.datasets.robot.units import DEGREE, normalised_spans
from calib.problems.conventions.reading import Reading

_TICKS = 4096
_TICK, _DEGREE_STEP = 2 * np.pi / _TICKS, 360 / (_TICKS - 1)
_FEWEST_READINGS = 8  # different ones; fewer may all be an even number of steps apart
_OFF_GRID = 0.05  # of a step; 32 bits round by less
_SAME_STEP = 0.002  # as a share; it covers 4095 and 4096, and a travel must differ by 5 ticks
_SHORTEST_TRAVEL = 200  # ticks, which is 18 degrees; a larger step is of no such encoder


def by_encoder_steps(reading: Reading) -> Reading | None:
    """With each joint's scale and zero, or None if the steps do not tell."""
    joints, config = reading.joints, reading.config
    positions, spans = reading.raw.joined("qpos"), normalised_spans(joints)
    steps = np.array([encoder_step(column) for column in positions.T])
    travel = np.ptp(spans, axis=1) / steps  # in ticks, if the positions are normalised
    is_gripper, known = spans[:, 0] == 0, np.isfinite(steps)
    middles = np.full(len(steps), _TICKS / 2)
    if config.motor_calibration:
        motors = np.array(read_calibration(Path(config.motor_calibration), joints.names))
        travel, middles = np.ptp(motors, axis=1), motors.mean(axis=1)
    elif not (known.any() and joints.hinges.all()):
        return None

    def all_have(step: float, which: np.ndarray) -> bool:
        return bool(which.any() and np.allclose(steps[which], step, rtol=_SAME_STEP))

    # The middle of a servo's travel is that of the joint's range, and a gripper's 0 is its end.
    lows, highs = joints.nominal_ranges.T
    if all_have(1, known):
        unit, scales = "encoder ticks", np.full(len(steps), _TICK)
        zeros = middles - (lows + highs) / 2 / scales
    else:
        scales = np.where(np.isnan(travel), highs - lows, travel * _TICK) / np.ptp(spans, axis=1)
        zeros = np.where(is_gripper, lows, (lows + highs) / 2) / -np.where(scales, scales, 1)
        in_degrees = ~is_gripper & all_have(_DEGREE_STEP, known & ~is_gripper)
        scales, zeros = np.where(in_degrees, DEGREE, scales), np.where(in_degrees, 0, zeros)
        unit, others = "degrees" if in_degrees.any() else "normalised units", ~in_degrees
        is_plausible = ~((travel < _SHORTEST_TRAVEL) | (travel > _TICKS * (1 + _SAME_STEP)))
        is_told = config.motor_calibration or (known & ~is_gripper).any()
        if not (is_told and is_plausible[others].all() and scales.all()):
            return None
    converted = reading.rescaled("qpos", scales, zeros).rescaled("qvel", scales)
    converted = converted.rescaled(
        "ctrl",
        np.where(joints.servos, scales[joints.driven], 1),
        np.where(joints.servos, zeros[joints.driven], 0),
    ).with_options(degrees=False)
    mistake = f"rows have positions in {unit}, going by the steps of their encoders"
    return reading.corrected(converted, "encoder_steps", reading.raw.rows, mistake, "converted")


def encoder_step(readings: np.ndarray) -> float:
    """The spacing of the grid that all readings lie on, or NaN."""
    gaps = np.diff(np.unique(readings))
    if len(gaps) < _FEWEST_READINGS:
        return np.nan
    counts = np.round(gaps / gaps.min())
    step = gaps.sum() / counts.sum()
    return float(step) if np.abs(gaps / step - counts).max() < _OFF_GRID else np.nan
