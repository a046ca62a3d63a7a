"""A log whose samples are not as far apart as it says, as when its time is a mere counter."""

import numpy as np
from scipy.optimize import minimize_scalar

from calib.datasets.robot.checks import velocity_ratios
from calib.problems.conventions.reading import Reading

_EXACTLY_ALIKE = 0.99  # correlation; a filter that keeps this much changes the amplitude by 2%
_LEAST_ERROR = 0.05  # of the rate; filters and noise explain less
_JOINTS_AGREE = 0.03  # one clock gives every joint the same ratio, to within this
_BELOW_A_GEAR = 2.5  # a larger ratio could as well be a gearbox between the two sensors
_FACTORS = np.geomspace(0.1, 10, 21)  # of the rate, to try where there are no velocities
_ROUND_RATE = 0.02  # a rate this near to one with two digits is taken to be that one


def clock_from_velocities(reading: Reading) -> Reading:
    """If all velocities differ alike from their positions' rate of change, the clock is wrong."""
    logs = reading.logs
    ratios = np.abs(velocity_ratios(logs, _EXACTLY_ALIKE))
    known = np.isfinite(ratios)
    if known.sum() <= (~known).sum() or np.ptp(np.log(ratios[known])) > _JOINTS_AGREE:
        return reading
    # The trapezoid rule misses (omega * period)^2 / 12 of a sine, and twice that is allowed.
    speeds = logs.joined("qvel")[:, known]
    coarseness = (np.diff(speeds, axis=0).var(axis=0) / speeds.var(axis=0)).max() / 6
    factor = float(np.median(ratios[known]))
    if abs(np.log(factor)) < _LEAST_ERROR + coarseness or not _FACTORS[0] <= factor <= _FACTORS[-1]:
        return reading
    is_clear = 1 / _BELOW_A_GEAR < factor < _BELOW_A_GEAR
    if reading.motion and (before := reading.residuals):
        after = reading.regression.residuals(reading.motion.faster(factor))
        is_clear = after.beats(before) or (is_clear and not after.is_worse_than(before))
    return _with_rate(reading, factor, "velocities", is_clear)


def clock_from_dynamics(reading: Reading) -> Reading:
    """With no velocities, only the balance of inertia and gravity shows the rate."""
    motion, before = reading.motion, reading.residuals
    if "qvel" in reading.raw.columns or not motion or not before or before.needs_no_change.all():
        return reading

    def cost(factor: float) -> float:
        return float(np.nansum(np.log(reading.regression.residuals(motion.faster(factor)).nominal)))

    best = int(np.clip(np.argmin([cost(f) for f in _FACTORS]), 1, len(_FACTORS) - 2))
    factor = float(minimize_scalar(cost, bounds=_FACTORS[[best - 1, best + 1]]).x)
    after = reading.regression.residuals(motion.faster(factor))
    if not (after.restores(before) and after.needs_no_change.all()):
        return reading
    # One joint's inertia can mimic any rate. The torques between two links cannot.
    coupled = reading.regression.carries.sum(axis=0).max() > 1
    return _with_rate(reading, factor, "dynamics", bool(coupled))


def _with_rate(reading: Reading, factor: float, evidence: str, is_clear: bool) -> Reading:
    logged, rows = 1 / reading.logs.timing.period, reading.raw.rows
    rate = logged * factor
    for digits in (2, 1):
        if abs((rounded := float(f"{logged * factor:.{digits}g}")) / rate - 1) < _ROUND_RATE:
            rate = rounded
    mistake = f"rows are timed at {logged:.4g} Hz, but their {evidence} fit {rate:.3g} Hz"
    if not is_clear or "time" not in reading.raw.columns:
        return reading.undecided(rows, f"{mistake}; if that is the rate, give --rate {rate:.3g}")
    other = reading.rescaled("time", logged / rate)
    return reading.corrected(other, "rate", rows, mistake, "read at that rate")
