"""Multiple shooting: the states are estimated together with the parameters.

Every step starts from its own estimated state. Two kinds of error are weighed against each other:
a state's misfit to its measurement, in units of that channel's noise, and a step's defect, the gap
between its outcome and the next state, in units of a slack. The slack starts wide, and tightens as
far as the data allow, so that ever longer stretches act as one window. A Cauchy weight lets the
chain part at a step that cannot be matched, such as a contact that began an instant earlier.
"""

import warnings
from dataclasses import dataclass, replace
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
                    step = bounded_step(world, solution, damping=1e-6, largest=0.3)
                    settled = step @ solution.curvature @ step < _SETTLED**2 * len(step)
                    values = np.clip(values + step * world.scales, *world.bounds)
                after = replace(
                    attempt.smoothing, states=at.states + at.noise * (moves @ [1, *step])
                )
                if known_slack is None:
                    left = attempt.solution.residuals + attempt.solution.jacobian @ step
                    after = _reweighed(after, left, scatter)
                else:
                    after = replace(after, slack=max(_TIGHTENING * at.slack, known_slack))
                tight, at = tight + (after.slack > 0.85 * at.slack), after
                bar.update()
                if tight >= _ITERATIONS_WHEN_TIGHT * (1 if settled else 2):
                    break
        return replace(attempt, smoothing=at, solution=replace(attempt.solution, values=values))

    def _linearise(
        self, world: MujocoWorld, values: np.ndarray, at: Smoothing, moving: bool
    ) -> tuple[Attempt, np.ndarray, np.ndarray]:
        """The attempt at this point, with the states eliminated.

        Also how the states move, at first and for a step in each parameter, and what pure
        measurement noise and pure slack would leave.
        """
        track, rng, starts = self.track, self._rng, self.track.starts
        slack = at.slack * at.spread

        model, root = world.model(), track.task.root_size
        by_value = parameter_probes(model, world.free if moving else ())
        limbs = state_limbs(model)[root:]
        by_state, simulator = Probes.of(limbs, limbs), world.at(values).simulator(self.rows, False)

        free = slice(None if moving else 0)
        low, high, scales = (array[free] for array in (*world.bounds, world.scales))
        nudges = _PARAMETER_STEP * rng.choice([-1, 1]) * np.ones(len(scales))
        nudges[np.clip(wanted := values[free] + nudges * scales, low, high) != wanted] *= -1
        probed = [
            self._outcomes(world.at(values + moved).simulator(self.rows, False), at.states)
            for moved in by_value.members * nudges * scales
        ]
        outcomes, shifts = (
            self._outcomes(simulator, at.states),
            _STATE_STEP * rng.choice([-1, 1], at.states.shape),
        )
        shifted = [
            self._outcomes(simulator, at.states + shifts * moved)
            for moved in by_state.members * at.noise
        ]

        defects = (outcomes - at.states[starts + 1]) / slack
        squares = np.nan_to_num(np.square(defects).mean(axis=1), nan=np.inf)
        weights = 1 / (1 + squares / max(np.median(squares), 1))
        scale = np.sqrt(weights)[:, None] / slack

        def changes(others: list[np.ndarray]) -> np.ndarray:
            stacked = np.moveaxis(np.reshape(others, (-1, *outcomes.shape)), 0, -1)
            return np.nan_to_num((stacked - outcomes[:, :, None]) * scale[:, :, None])

        chain = Chain(
            starts,
            changes(shifted)[:, :, by_state.groups] * by_state.reach.T / shifts[starts, None],
            at.noise * scale,
            track.known(at.noise),
        )
        misfits = np.zeros((*at.states.shape, 3 + len(nudges)))
        gaps = np.zeros((self.rows, *misfits.shape[1:]))
        misfits[:, :, 0], gaps[:, :, 0] = rng.standard_normal(at.states.shape), 0
        gaps[:, :, 1] = rng.standard_normal(outcomes.shape)
        misfits[:, :, 2] = (at.states - track.measured) / at.noise
        gaps[:, :, 2], gaps[:, :, 3:] = (
            np.nan_to_num(defects * slack * scale),
            changes(probed)[:, :, by_value.groups] * by_value.reach.T[root:] / nudges,
        )
        moves, left = chain.solve(misfits, gaps)

        def respond(other: MujocoWorld) -> np.ndarray:
            change = changes([self._outcomes(other.simulator(self.rows, False), at.states)])
            return chain.solve(0 * misfits[:, :, :1], change)[1][:, :, 0]

        residuals = left[:, :, 2]
        solution = Solution(
            values, residuals, left[:, :, 3:], np.linalg.norm(residuals, axis=1), False
        )
        smoothing = replace(at, parted=float((weights < 0.2).mean()))
        floor = np.sqrt(at.states.shape[1])
        return (
            Attempt(world, solution, respond, floor, 0.002, smoothing),
            moves[:, :, 2:],
            left[:, :, :2],
        )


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
