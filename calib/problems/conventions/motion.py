"""Smoothed samples of the joints' motion and commands, for a regression on inverse dynamics."""

from dataclasses import dataclass, fields, replace

import numpy as np

from calib.datasets.episodes import Episodes

_SAMPLES = 300  # several for each term of a regression, and a few milliseconds of inverse dynamics
_CANDIDATES = 2000  # to choose those from; a joint may slide in few of them
FEWEST_SAMPLES = 40  # with fewer, a regression fits anything
_SMOOTHING = 0.03  # s; a Gaussian this wide passes 3 Hz, and tames noise that is differenced twice
_NARROWEST = 0.5  # samples; a narrower Gaussian would not smooth a slow log at all
_REACH = 4  # deviations of the Gaussian; cut off nearer, it would let the noise through
_SLOW = 0.1  # of a joint's RMS speed; below it dry friction may have either sign
_POSITIONAL = ("position", "velocity", "acceleration")


@dataclass(frozen=True)
class Motion:
    """Each is (samples, joints). A joint with no actuator has the command 0."""

    position: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    sliding: np.ndarray  # bool: the joint moves one way throughout, so its dry friction is known
    command: np.ndarray
    command_rate: np.ndarray

    def reordered(self, order: np.ndarray) -> Motion:
        return Motion(*(getattr(self, item.name)[:, order] for item in fields(self)))

    def flipped(self, signs: np.ndarray) -> Motion:
        turned = {name: getattr(self, name) * signs for name in _POSITIONAL}
        return replace(self, **turned).with_commands(np.arange(len(signs)), signs)

    def with_commands(self, order: np.ndarray, factors: np.ndarray) -> Motion:
        return replace(
            self,
            command=self.command[:, order] * factors,
            command_rate=self.command_rate[:, order] * factors,
        )

    def shifted(self, shifts: np.ndarray, servos: np.ndarray) -> Motion:
        return replace(
            self, position=self.position + shifts, command=self.command + shifts * servos
        )

    def faster(self, factor: float) -> Motion:
        return replace(
            self,
            velocity=self.velocity * factor,
            acceleration=self.acceleration * factor**2,
            command_rate=self.command_rate * factor,
        )


def sample_motion(
    episodes: Episodes, addresses: np.ndarray, driven: np.ndarray, period: float
) -> Motion | None:
    """None if the episodes are too short. Logged velocities are not used, since they often lag.

    `addresses` are the joints' places in qpos, and `driven` is each actuator's joint.
    """
    width = max(_SMOOTHING / period, _NARROWEST)  # samples
    reach = int(np.ceil(_REACH * width)) + 1
    ids, lags = episodes.episode_ids, np.arange(-reach, reach + 1)
    rows = reach + np.flatnonzero(ids[2 * reach :] == ids[: max(len(ids) - 2 * reach, 0)])
    if len(rows) < FEWEST_SAMPLES:
        return None
    rows = rows[_evenly(np.ones(len(rows)), _CANDIDATES)]
    positions = episodes.observations[rows[:, None] + lags][..., addresses]
    commands = np.zeros_like(positions)  # (samples, lags, joints)
    commands[..., driven] = episodes.actions[rows[:, None] + lags]
    kernel = np.exp(-0.5 * (lags[1:-1] / width) ** 2)
    kernel /= kernel.sum()

    # A command is held from its sample to the next, so each sample lies between two.
    before, after = commands[:, :-2], commands[:, 1:-1]
    speeds = (positions[:, 2:] - positions[:, :-2]) / (2 * period)
    velocity, stride = kernel @ speeds, max(round(width), 1)
    # The speed over one deviation of the Gaussian to either side, and then over the next.
    slopes = np.diff(positions[:, reach - 2 * stride :: stride][:, :5], axis=1)
    slowest = (slopes * np.sign(velocity)[:, None]).min(axis=1) / (stride * period)
    motion = Motion(
        kernel @ positions[:, 1:-1],
        velocity,
        kernel @ np.diff(positions, 2, axis=1) / period**2,
        slowest > _SLOW * np.sqrt(np.mean(velocity**2, axis=0)),
        kernel @ (before + after) / 2,
        kernel @ (after - before) / period,
    )
    # Each joint gets its share of the samples, however seldom it moves.
    shares = (motion.sliding / motion.sliding.sum(axis=0).clip(1)).sum(axis=1)
    if not shares.any():
        return None
    chosen = _evenly(shares, _SAMPLES)
    return Motion(*(getattr(motion, item.name)[chosen] for item in fields(motion)))


def _evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """At most `count` indices, the denser where the weights are larger."""
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]))
