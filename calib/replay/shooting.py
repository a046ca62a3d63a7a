"""Multiple shooting: the states are estimated together with the parameters.

Every step starts from its own estimated state. Two kinds of error are weighed against each other:
a state's misfit to its measurement, in units of that channel's noise, and a step's defect, the gap
between its outcome and the next state, in units of a slack. The slack starts wide, and tightens as
far as the data allow, so that ever longer stretches act as one window. A Cauchy weight lets the
chain part at a step that cannot be matched, such as a contact that began an instant earlier.
"""

import warnings
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from calib.datasets.audit import Audit
from calib.progress import progress_bar
from calib.replay.attempts import Attempt
from calib.replay.chain import Chain
from calib.replay.solver import Solution, bounded_step
from calib.replay.tracks import Track
from calib.simulators.limbs import Probes, parameter_probes, state_limbs
from calib.simulators.mujoco_world import MujocoWorld

MAX_ITERATIONS = 20
WIDEST_SLACK, TIGHTEST_SLACK = 0.4, 0.02  # as a share of the logged steps' own errors
_TIGHTENING = 0.6  # the most in an iteration
# Wide, so that slopes average over the small jumps that contacts make.
_STATE_STEP, _PARAMETER_STEP = 0.05, 0.003  # of the noise, and of a parameter's scale
_LARGEST_STEP, _FAR_STEP = 0.3, 0.15  # of a parameter's scale
_SETTLED = 0.5  # standard errors
_ITERATIONS_WHEN_TIGHT = 3


@dataclass(frozen=True)
class Smoothing:
    states: np.ndarray  # (nodes, channels)
    noise: np.ndarray  # (channels,) the measurements' deviation
    spread: np.ndarray  # (channels,) the deviation of the error of a step from a logged state
    slack: float
    parted: float = 0.0  # the share of steps at which the chain has parted


class EstimatedStarts:
    def __init__(
        self, data: Audit, world: MujocoWorld, steps: int, rng: np.random.Generator
    ) -> None:
        self.track, self._rng = Track.cut(data, world.task, steps, rng), rng
        self.rows = len(self.track.starts)
        self._limbs = state_limbs(world.stock)[world.task.root_size :]

    def solve(self, world: MujocoWorld, start: np.ndarray, near: Attempt | None = None) -> Attempt:
        smoothing = near.smoothing if near else self._first_guess(world.at(start))
        return self._iterate(world, start, smoothing, None)

    def extend(self, attempt: Attempt) -> Attempt:
        begun = replace(attempt.smoothing, states=self.track.measured, slack=WIDEST_SLACK)
        return self._iterate(attempt.world, attempt.solution.values, begun, None, hold=2)

    def check(self, attempt: Attempt) -> Attempt:
        begun = replace(attempt.smoothing, states=self.track.measured, slack=WIDEST_SLACK)
        return self._iterate(attempt.world, attempt.solution.values, begun, attempt.smoothing.slack)

    def _outcomes(self, simulator: Any, states: np.ndarray) -> np.ndarray:
        track = self.track
        starts = np.hstack([track.full_states(states), track.earlier])
        visited = simulator.replay(starts, track.data.episodes.actions[:, None])
        return visited[:, 0, track.task.root_size :]

    def _first_guess(self, world: MujocoWorld) -> Smoothing:
        measured = self.track.measured
        errors = (
            self._outcomes(world.simulator(self.rows, False), measured)
            - measured[self.track.starts + 1]
        )
        spread = 1.48 * np.nanmedian(np.abs(errors), axis=0)
        for part in np.split(spread, [-self.track.task.nv]):  # a joint may stand still
            part[:] = np.maximum(part, 0.01 * part.max() + 1e-9)
        return Smoothing(measured, spread / np.sqrt(2), spread, WIDEST_SLACK)

    def _iterate(
        self,
        world: MujocoWorld,
        values: np.ndarray,
        at: Smoothing,
        known_slack: float | None,
        hold: int = 0,
    ) -> Attempt:
        """With `known_slack`, only the states move. The values also wait for `hold` iterations."""
        tight = 0
        with progress_bar("Estimating states", MAX_ITERATIONS, " iterations") as bar:
            for number in range(MAX_ITERATIONS):
                moving = known_slack is None and number >= hold
                attempt, moves, scatter = self._linearise(world, values, at, moving)
                step, settled = np.zeros(0), known_slack is not None
                if moving:
                    solution = attempt.solution
                    step = bounded_step(world, solution, damping=1e-6, largest=_LARGEST_STEP)
                    settled = step @ solution.curvature @ step < _SETTLED**2 * len(step)
                    values = np.clip(values + step * world.scales, *world.bounds)
                states = at.states + at.noise * (moves @ [1, *step])
                after = replace(attempt.smoothing, states=states)
                if known_slack is None:
                    left = attempt.solution.residuals + attempt.solution.jacobian @ step
                    after = _reweighed(after, left, scatter)
                else:
                    after = replace(after, slack=max(_TIGHTENING * at.slack, known_slack))
                # While the values are still far off, it is they that keep the slack wide.
                tight += after.slack > 0.85 * at.slack and np.abs(step).max(initial=0) < _FAR_STEP
                at = after
                bar.update()
                if tight >= _ITERATIONS_WHEN_TIGHT * (1 if settled else 2):
                    break
        solution, bias = (
            replace(attempt.solution, values=values),
            partial(self._bias, world, values, at),
        )
        return replace(attempt, smoothing=at, solution=solution, noise_bias=bias)

    def _bias(self, world: MujocoWorld, values: np.ndarray, at: Smoothing) -> np.ndarray:
        """It grows with the noise's variance, so a fit to twice that has twice as much.

        This is simulation extrapolation (Cook and Stefanski, 1994).
        """
        noisier, measured = copy(self), self._rng.normal(self.track.measured, at.noise)
        noisier.track = replace(self.track, measured=measured)
        noise, spread = np.sqrt(2) * at.noise, np.sqrt(2) * at.spread
        begun = Smoothing(measured, noise, spread, WIDEST_SLACK)
        return noisier._iterate(world, values, begun, None, hold=2).solution.values - values

    def _linearise(
        self, world: MujocoWorld, values: np.ndarray, at: Smoothing, moving: bool
    ) -> tuple[Attempt, np.ndarray, np.ndarray]:
        """The attempt at this point, with the states eliminated.

        Also how the states move, at first and for a step in each parameter, and what pure
        measurement noise and pure slack would leave.
        """
        track, slack = self.track, at.slack * at.spread
        simulator = world.at(values).simulator(self.rows, forces=False)
        outcomes = self._outcomes(simulator, at.states)
        defects = outcomes - at.states[track.starts + 1]
        squares = np.nan_to_num(np.square(defects / slack).mean(axis=1), nan=np.inf)
        weights = 1 / (1 + squares / max(np.median(squares), 1))
        scale = np.sqrt(weights)[:, None] / slack

        def weighed(changes: np.ndarray) -> np.ndarray:
            return np.nan_to_num(changes * scale[:, :, None])

        by_value = np.zeros((*outcomes.shape, 0))
        if moving:
            by_value = self._value_slopes(world.at(values), at.states, outcomes)
        by_state = self._state_slopes(simulator, at, outcomes)
        chain = Chain(track.starts, weighed(by_state), at.noise * scale, track.known(at.noise))
        # The columns: made-up measurement noise, made-up slack, the data, and each parameter.
        misfits = np.zeros((*at.states.shape, 3 + by_value.shape[2]))
        misfits[:, :, 0] = self._rng.standard_normal(at.states.shape)
        misfits[:, :, 2] = (at.states - track.measured) / at.noise
        gaps = weighed(np.dstack([0 * defects, 0 * defects, defects, by_value]))
        gaps[:, :, 1] = self._rng.standard_normal(outcomes.shape)
        moves, left = chain.solve(misfits, gaps)

        def respond(other: MujocoWorld) -> np.ndarray:
            change = self._outcomes(other.simulator(self.rows, forces=False), at.states) - outcomes
            unmoved = np.zeros((*at.states.shape, 1))
            return chain.solve(unmoved, weighed(change[:, :, None]))[1][:, :, 0]

        residuals, errors = left[:, :, 2], np.linalg.norm(left[:, :, 2], axis=1)
        attempt = Attempt(
            world,
            Solution(values, residuals, left[:, :, 3:], errors, robust=False),
            respond,
            noise_floor=np.sqrt(at.states.shape[1]),
            least_gain=0.002,
            smoothing=replace(at, parted=float((weights < 0.2).mean())),
        )
        return attempt, moves[:, :, 2:], left[:, :, :2]

    def _value_slopes(
        self, world: MujocoWorld, states: np.ndarray, outcomes: np.ndarray
    ) -> np.ndarray:
        """(steps, channels, parameters), for a change of one scale."""
        probes, values = parameter_probes(world.stock, world.free), np.array(world.start)
        nudges = np.full(len(values), _PARAMETER_STEP * self._rng.choice([-1, 1]))
        wanted = values + nudges * world.scales
        nudges[np.clip(wanted, *world.bounds) != wanted] *= -1
        changes = [
            self._outcomes(world.at(values + moved).simulator(self.rows, False), states) - outcomes
            for moved in probes.members * nudges * world.scales
        ]
        reach = probes.reach.T[world.task.root_size :]
        return np.dstack(changes)[:, :, probes.groups] * reach / nudges

    def _state_slopes(self, simulator: Any, at: Smoothing, outcomes: np.ndarray) -> np.ndarray:
        """(steps, channels, channels), for a change of one deviation of the noise."""
        probes = Probes.of(self._limbs, self._limbs)
        shifts = _STATE_STEP * self._rng.choice([-1, 1], at.states.shape)
        changes = [
            self._outcomes(simulator, at.states + shifts * moved) - outcomes
            for moved in probes.members * at.noise
        ]
        slopes = np.dstack(changes)[:, :, probes.groups] * probes.reach.T
        return slopes / shifts[self.track.starts, None]


def _reweighed(at: Smoothing, left: np.ndarray, scatter: np.ndarray) -> Smoothing:
    """Match the sizes of what is left to what so much noise and so much slack would leave."""
    sizes = np.abs(np.dstack([scatter, left]))
    sizes[sizes[:, :, 0] == 0] = np.nan  # unknown, or at the end of a stretch
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a channel is unlogged
        misfits, defects = np.split(np.nanmedian(sizes, axis=0) ** 2, 2)
    equations = np.array(
        [np.nanmean(part / part[:, :2].sum(axis=1)[:, None], axis=0) for part in (misfits, defects)]
    )
    needed = max(np.linalg.lstsq(equations[:, :2], equations[:, 2])[0][1], 0)
    variances = (misfits[:, 2] - min(needed, 1) * misfits[:, 1]) / misfits[:, 0]
    noise = at.noise * np.sqrt(np.nan_to_num(variances, nan=1).clip(0.25, 2))
    slack = at.slack * np.clip(np.sqrt(needed), _TIGHTENING, 1.5)
    return replace(
        at,
        noise=np.maximum(noise, 1e-3 * at.spread),
        slack=float(np.clip(slack, TIGHTEST_SLACK, 1)),
    )
