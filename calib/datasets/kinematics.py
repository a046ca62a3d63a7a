"""How a body's logged positions follow its logged velocities.

A position is the integral of its velocity under any physics, so these checks blame the log, and
never the gap between the model and the real system.
"""

from dataclasses import dataclass

import numpy as np

from calib.core.errors import InputError
from calib.datasets.log import Finding, Log
from calib.models.mujoco.specs import control_period, stock_model
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import MAX_FRAME_SKIP

NORMALISED, UNRELATED = "normalised", "unrelated_velocities"  # the checks that find no state
_SPAN = 8  # steps; the motion over so many outweighs the noise of the readings at both ends
_SPANS = 2000  # give a correlation to within about 0.02
_FEWEST_SPANS = 50  # with fewer, single steps are the better evidence
_KEPT_SHARE = 0.95  # of the spans; the rest may hold glitches, or resets that were not found
_FREE_JOINT = 7  # entries of qpos
# Correlations. Noise of half a channel's deviation leaves more than the first, and the trapezoid
# rule is within a third of the true period above the second, and within 2% above the third.
_RELATED, _FOLLOWING, _TIGHT, _EXACT = 0.15, 0.6, 0.97, 0.995
_SAME_PERIOD = 1.04  # as a ratio; twice what the trapezoid rule can be off
_OTHER_UNITS = 2.5  # the ratio of two coordinates' periods; impacts give up to 1.4
_SAME_SPREAD = 1.6  # the ratio of two columns' spreads; every body's own is above 2
_FAR_PAST_LIMIT = 0.5  # rad or m; a soft limit gives way by less under any load
_OFTEN_PAST_LIMITS = 0.1  # of the readings; z-scores put twice as many there
_UNDERGROUND = 0.2  # the share of heights below zero; centring puts about half of them there


@dataclass(frozen=True)
class Kinematics:
    """Each array has an entry for each observed coordinate that has a velocity of its own."""

    log: Log
    task: MujocoTask
    correlations: np.ndarray  # of the change in position with the sum of the velocities
    periods: np.ndarray  # s; the control period that makes the one match the other

    @classmethod
    def of(cls, log: Log, task: MujocoTask) -> Kinematics:
        # A floating base's quaternion has no matching velocity, so only its joints count.
        count = task.nq - (task.hidden_size if task.nq == task.nv else _FREE_JOINT)
        steps = _spans(log)
        before, after = log.states[steps], task.state(log.episodes.next_observations[steps])
        moved = (after - before)[..., task.nq - count : task.nq].sum(axis=1)
        speeds = ((after + before)[..., -count:] / 2).sum(axis=1)  # the trapezoid rule
        lines = [_line(x, y) for x, y in zip(speeds.T, moved.T, strict=True)]
        return cls(log, task, *np.transpose(lines))

    @property
    def frame_skips(self) -> range:
        """Those that the motion allows. It is the task's own if the log cannot tell."""
        best = self.correlations.argmax()
        if self.log.episodes.origin.unlogged or self.correlations[best] < _FOLLOWING:
            return range(self.task.frame_skip, self.task.frame_skip + 1)
        # Noise shrinks a regression's slope, so regressing the other way bounds it from above.
        least = self.periods[best] / stock_model(self.task).opt.timestep
        low, high = np.clip([least, least / self.correlations[best] ** 2], 1, MAX_FRAME_SKIP)
        return range(round(low), round(high) + 1)

    @property
    def suits_period(self) -> bool:
        return self.task.frame_skip in self.frame_skips

    @property
    def period_ratio(self) -> float:
        """How many times longer or shorter than the task's own the suggested period is."""
        return _ratio(np.array([self.frame_skips[0], self.task.frame_skip]))

    def findings(self) -> tuple[Finding, ...]:
        """What shows that the observations are not this task's states, if anything does."""
        if self.log.episodes.origin.unlogged:  # the velocities were made from the positions
            return ()
        task, own = self.task, control_period(self.task)
        if sign := self._sign_of_normalising():
            check, message = NORMALISED, f"observations that look normalised: {sign}"
        elif np.median(self.correlations) < _RELATED and self._moves():
            check = UNRELATED
            message = f"positions that do not follow their velocities, if read as {task.id}'s"
        elif self._has_other_period():
            check = "period"
            message = (
                f"positions that move as their velocities would in {np.median(self.periods):.3g} "
                f"s, and a step of the model takes {own:.3g} s; check the simulator's timestep "
                "and the velocities' unit"
            )
        else:
            return ()
        return (Finding(check, self.log.rows_read, f"rows have {message}"),)

    def _sign_of_normalising(self) -> str | None:
        task = self.task
        columns = self.log.states[:, task.hidden_size :]
        columns = columns[:, np.ptp(columns, axis=0) > 0]
        if not self.suits_period:
            spreads = {
                "deviation, as z-scores do": columns.std(axis=0),
                "range": np.ptp(columns, axis=0),
                "largest value": np.abs(columns).max(axis=0),
            }
            for name, spread in spreads.items():
                if _ratio(spread) < _SAME_SPREAD:
                    return f"all columns have about the same {name}"
            if self._share_past_limits() > _OFTEN_PAST_LIMITS:
                return "the joints are often far beyond their limits"
        if _ratio(self.periods[self.correlations > _TIGHT]) > _OTHER_UNITS:
            return "each column has a scale of its own"
        has_height = np.isfinite(task.healthy_z_range[0])
        if has_height and (self.log.states[:, task.root_size] < 0).mean() > _UNDERGROUND:
            return "the height is often below the floor"
        return None

    def _share_past_limits(self) -> float:
        model = stock_model(self.task)
        limited = model.jnt_limited.astype(bool)
        positions, (low, high) = (
            self.log.states[:, model.jnt_qposadr[limited]],
            model.jnt_range[limited].T,
        )
        return float((np.abs(positions - positions.clip(low, high)) > _FAR_PAST_LIMIT).mean())

    def _moves(self) -> bool:
        """A body that stands still gives only noise, which follows nothing.

        Successive readings of pure noise are uncorrelated, and those of motion are not.
        """
        episodes = self.log.episodes
        pairs = zip(episodes.observations.T, episodes.next_observations.T, strict=True)
        return bool(np.median([_line(x, y)[0] for x, y in pairs]) > _FOLLOWING)

    def _has_other_period(self) -> bool:
        agree = self.correlations.min() > _EXACT and _ratio(self.periods) < _SAME_PERIOD
        periods = np.array([np.median(self.periods), control_period(self.task)])
        return bool(agree and _ratio(periods) > _SAME_PERIOD)


def refuse_normalised(log: Log) -> None:
    """The means and scales are lost, and any values fitted without them would be wrong."""
    for finding in log.findings:
        if finding.check == NORMALISED:
            raise InputError(
                f"In {log.episodes.origin.name}, {finding}. The simulator needs its own units. "
                "Undo the normalisation, as in observation * std + mean, or record again without "
                "NormalizeObservation or VecNormalize."
            )


def _ratio(values: np.ndarray) -> float:
    """The largest of these positive numbers over the smallest."""
    return float(values.max() / values.min()) if len(values) else 1.0


def _spans(log: Log) -> np.ndarray:
    """(spans, steps) rows that follow each other, and in which no velocity is clipped."""
    unusable = ~log.settable | ~np.roll(log.settable, -1)
    stretches = np.cumsum(log.episodes.firsts | unusable | np.roll(unusable, 1))
    firsts, length = np.flatnonzero(stretches[: 1 - _SPAN] == stretches[_SPAN - 1 :]), _SPAN
    if len(firsts) < _FEWEST_SPANS:
        firsts, length = np.flatnonzero(log.settable), 1
    return firsts[:: len(firsts) // _SPANS + 1, None] + np.arange(length)


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The correlation and the slope, without the outermost points."""
    x, y = x - np.median(x), y - np.median(y)
    if not (x.any() and y.any()):
        return 0.0, 0.0
    reach = np.maximum(np.abs(x) / np.abs(x).mean(), np.abs(y) / np.abs(y).mean())
    kept = reach <= np.quantile(reach, _KEPT_SHARE)
    (xx, xy), (_, yy) = np.cov(x[kept], y[kept])
    return (xy / np.sqrt(xx * yy), xy / xx) if xx * yy else (0.0, 0.0)
