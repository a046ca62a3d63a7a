"""Whether a log's angles are radians, degrees, or LeRobot's normalised positions."""

import re
from collections.abc import Callable

import numpy as np

from calib.core.errors import InputError
from calib.datasets.robot.joints import PAST_LIMIT, extent
from calib.datasets.robot.units import DEGREE, FULL_SCALE, convert, normalised_spans
from calib.datasets.robot.wrapping import TURN
from calib.problems.conventions.encoders import by_encoder_steps
from calib.problems.conventions.reading import Reading

_SAYS_DEGREES = re.compile(r"(?<![a-z])deg|°")
# A wheel turns on and on, but a limb is unlikely to swing to and fro by four turns.
_WIDE_SWING, _TO_AND_FRO = 4 * TURN, 3.0  # rad, and its travel over its extent
_MOST_DEGREES = 720  # a limb's
_TRAVEL_STEP = 0.1  # s; over less, noise would add to the travel
_PAST_SPAN = 0.05 * FULL_SCALE  # a joint can be pushed a little past its calibrated range
_DESCRIPTIONS = {
    "degrees": "degrees",
    "normalised": "LeRobot's normalised units (-100 to 100, and 0 to 100 for a gripper)",
}


def choose_units(reading: Reading, align: Callable[[Reading], Reading]) -> Reading:
    """`align` makes the other columns agree with the positions, which a fair trial needs."""
    config, joints = reading.config, reading.joints
    if config.degrees is not None or config.normalised:
        return align(reading)
    may_look = config.motor_calibration or (config.find_conventions and not config.scale)
    if reading.raw.format == "LeRobot" and may_look and (stepped := by_encoder_steps(reading)):
        return align(stepped)
    logs = convert(reading.raw, joints, config)  # not unwrapped, which assumes radians
    positions = logs.joined("qpos")
    largest = np.abs(extent(positions)).max(axis=0)
    named = np.array([bool(_SAYS_DEGREES.search(name)) for name in logs.columns["qpos"]])
    named &= not config.scale  # which may convert them already
    impossible = joints.hinges & (named | (largest > np.abs(joints.ranges).max(axis=1) + TURN))
    suspect = impossible | (joints.hinges & _swings(positions, logs.timing.period))
    odd = joints.hinges & ((largest > TURN) | joints.beyond_limits(positions))
    if not (suspect | odd).any():
        return align(reading)

    units = _possible_units(reading, positions, bool(named.any()))
    if config.find_conventions:
        trials = {unit: align(_converted(reading, unit)) for unit in units}
        if not impossible.any():
            trials["radians"] = align(reading)
        for trial in trials.values():
            if all(_beats(trial, other) for other in trials.values() if other is not trial):
                return trial
    if not suspect.any():
        return align(reading)
    joint = int(suspect.argmax())
    raise InputError(
        f"The column {logs.columns['qpos'][joint]} of {logs.name} reaches {largest[joint]:.4g} for "
        f"the joint {joints.names[joint]}, {_advice(units)}"
    )


def _swings(positions: np.ndarray, period: float) -> np.ndarray:
    ends = extent(positions)
    travel = np.abs(np.diff(positions[:: max(round(_TRAVEL_STEP / period), 1)], axis=0)).sum(axis=0)
    width, largest = np.ptp(ends, axis=0), np.abs(ends).max(axis=0)
    return (width > _WIDE_SWING) & (largest <= _MOST_DEGREES) & (travel > _TO_AND_FRO * width)


def _possible_units(reading: Reading, positions: np.ndarray, says_degrees: bool) -> list[str]:
    """Those in which the motion fits within the joints' ranges."""
    if says_degrees:
        return ["degrees"]
    joints, (low, high) = reading.joints, extent(positions)
    spans, widths = normalised_spans(joints), np.ptp(joints.ranges, axis=1)
    fits = {
        "normalised": np.isfinite(widths).all()
        and joints.servos.all()
        and ((low > spans[:, 0] - _PAST_SPAN) & (high < spans[:, 1] + _PAST_SPAN)).all(),
        "degrees": (
            ((high - low) * DEGREE < widths + 2 * PAST_LIMIT)
            & (np.maximum(-low, high) * DEGREE < np.abs(joints.ranges).max(axis=1) + TURN)
        )[joints.hinges].all(),
    }
    return [unit for unit, possible in fits.items() if possible]


def _converted(reading: Reading, unit: str) -> Reading:
    mistake = f"rows have positions in {_DESCRIPTIONS[unit]}"
    other = reading.with_options(**{unit: True})
    return reading.corrected(other, unit, reading.raw.rows, mistake, f"read as with --{unit}")


def _beats(reading: Reading, other: Reading) -> bool:
    return bool(reading.residuals and other.residuals and reading.residuals.beats(other.residuals))


def _advice(units: list[str]) -> str:
    if "normalised" in units:
        degrees = " If you recorded degrees, give --degrees instead." * ("degrees" in units)
        return (
            f"which fits {_DESCRIPTIONS['normalised']}. Give --normalised to map them on the "
            f"joints' ranges, or give each joint's --scale and --zero.{degrees}"
        )
    if units:
        return "which looks like degrees. Give --degrees, or if these are radians, --degrees false."
    return (
        "which fits its range neither in radians nor in degrees. For encoder counts, give the "
        "radians in a count and the count at zero, as in --scale 'JOINT=0.001534' --zero "
        "'JOINT=2048'. If these are radians, give --degrees false."
    )
