"""Leaving out the rows in which a position sensor repeats its last reading."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.datasets.robot.joints import Joints
from calib.datasets.robot.logs import FEWEST_SAMPLES, Logs, Stretch

_SHORTEST, _FEWEST_REPEATS = 0.2, 4  # s and samples; a sensor slower than the log repeats for less
_FEW_COUNTS = 5  # of the encoder; a joint at rest flickers by fewer
_AT_SPEED = 0.25  # of the RMS speed; friction stops a joint from less than this
_JUMP, _FAST = 3.0, 0.99  # no joint starts from rest at three times this quantile of its speed
_VARIES = 0.5  # of a command's deviation over the whole log
_NOISY = 0.002  # a sensor with noise repeats a reading in a smaller share of its samples


def without_frozen(logs: Logs, joints: Joints) -> Logs:
    stretches, names, lost = [], dict[str, None](), 0
    shortest = max(round(_SHORTEST / logs.timing.period), _FEWEST_REPEATS)
    for stretch in logs.stretches:
        sound = np.ones(len(stretch["time"]), bool)
        for joint, column in enumerate(logs.columns["qpos"]):
            for rows in _frozen_rows(stretch, joint, joints.driven == joint, shortest):
                sound[rows], names[column] = False, None
        kept = [(a, b) for a, b in _runs(sound) if b - a >= FEWEST_SAMPLES]
        stretches += [{role: part[a:b] for role, part in stretch.items()} for a, b in kept]
        lost += len(sound) - sum(b - a for a, b in kept)
    if not stretches:
        raise InputError(
            f"The readings of {', '.join(names)} are frozen in nearly all of {logs.name}. Check "
            "the sensor, and record again."
        )
    message = f"rows repeat a frozen sensor's last reading; left out: {', '.join(names)}"
    findings = [Finding("frozen", lost, message)] * bool(names)
    return replace(logs, stretches=stretches, findings=[*logs.findings, *findings])


def _runs(mask: np.ndarray) -> list[list[int]]:
    """The start and the stop of each run of true entries."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _frozen_rows(
    stretch: Stretch, joint: int, actuators: np.ndarray, shortest: int
) -> Iterator[slice]:
    """Runs of one reading that a joint at rest does not explain."""
    steps = np.abs(np.diff(stretch["qpos"][:, joint]))
    runs = [(a, b) for a, b in _runs(steps == 0) if b - a >= shortest]
    if not runs or not steps.any():
        return
    flicker, fast = _FEW_COUNTS * steps[steps > 0].min(), np.quantile(steps[steps > 0], _FAST)
    at_speed = max(flicker, _AT_SPEED * _rms(steps[steps > 0].clip(0, fast)))
    is_noisy = (steps == 0).sum() - sum(b - a for a, b in runs) < _NOISY * len(steps)
    commands = stretch["ctrl"][:, actuators]
    speeds = stretch["qvel"][:, joint] if "qvel" in stretch else 0 * steps
    for start, stop in runs:
        rows = slice(start + 1, stop + 1)
        jumps = stop < len(steps) and steps[stop] > max(flicker, _JUMP * fast)
        abrupt = start > 1 and (is_noisy or steps[start - 2 : start].min() > at_speed)
        driven = (_spread(commands[rows]) > _VARIES * commands.std(axis=0)).any()
        if jumps or (abrupt and (driven or _rms(speeds[rows]) > _AT_SPEED * _rms(speeds))):
            yield rows


def _spread(values: np.ndarray) -> np.ndarray:
    """The interquartile range: a command that changes only at the end is what ended the rest."""
    return np.ptp(np.quantile(values, [0.25, 0.75], axis=0), axis=0)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
