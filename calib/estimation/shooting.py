"""Multiple shooting: the states are estimated together with the parameters.

    minimise over x and the parameters
        sum_k |(x_k - y_k) / noise|^2  +  sum_k w_k |(f(x_k, u_k) - x_{k+1}) / process noise|^2

y is a measurement and f a simulated step. The process noise starts wide, and tightens as far as
the data allow, so that ever longer stretches act as one window. The Cauchy weight w allows a break
in the chain at a step that cannot be matched, such as a contact that began an instant earlier.
"""

import warnings
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calib.core.progress import progress_bar
from calib.datasets.log import Log
from calib.estimation.chain import Chain
from calib.estimation.differences import (
    Colouring,
    jacobian,
    narrow_steps,
    null_space,
    parameter_colouring,
    state_blocks,
)
from calib.estimation.estimators import CandidateFit, Smoothing, Steps
from calib.estimation.segments import Segments
from calib.estimation.solver import Solution, bounded_step
from calib.estimation.windows import typical_change
from calib.models.mujoco.model import MujocoModel
from calib.simulators.factory import make_simulator

MAX_ITERATIONS = 20  # tightening alone takes six
# As shares of the logged steps' own errors. Tighter, a contact's timing would break the chain.
_WIDEST_PROCESS_NOISE, TIGHTEST_PROCESS_NOISE = 0.4, 0.02
_TIGHTENING, _LOOSENING = 0.6, 1.5  # the most in an iteration, so that the states can follow
_STOPPED_TIGHTENING = 0.85  # a ratio above this counts as no change
# Wide, so that the Jacobian averages over the small jumps that contacts make.
_STATE_STEP, _PARAMETER_STEP = 0.05, 0.003  # of the noise, and of a parameter's scale
_LARGEST_STEP, _FAR_STEP = 0.3, 0.15  # of a parameter's scale; states go stale after more
_SETTLED = 0.5  # standard errors: a smaller step is lost in the uncertainty
_ITERATIONS_WHEN_TIGHT = 3  # the states need these to catch up
_STATES_ALONE = 2  # iterations on new rows before good values may move, or noise would spoil them
_BROKEN_WEIGHT = 0.2  # a defect of twice the usual size
_LEAST_GAIN = 0.002  # noise is most of a row's loss, so a real gain is a small share of it
_SMOOTH_SHARE = 0.98  # of the steps; in the steepest, a contact may have switched
MAD_TO_DEVIATION = 1.48  # for a Gaussian


class MultipleShooting:
    """An Estimator."""

    def __init__(self, log: Log, model: MujocoModel, steps: int, rng: np.random.Generator) -> None:
        self.segments, self._rng = Segments.cut(log, model.task, steps, rng), rng
        self.rows = len(self.segments.starts)
        blocks = state_blocks(model.stock)[model.task.root_size :]
        self._state_colouring = Colouring.of(blocks, blocks)
        self._typical_change = typical_change(log, model.task)[self.segments.velocities]

    def solve(self, model: MujocoModel, near: CandidateFit | None = None) -> CandidateFit:
        return self._iterate(model, (near and near.smoothing) or self._first_guess(model))

    def extend(self, fit: CandidateFit) -> CandidateFit:
        assert fit.smoothing
        return self._restart(fit.model, fit.smoothing)

    def check(self, fit: CandidateFit) -> CandidateFit:
        assert fit.smoothing
        return self.smooth(fit.model, fit.smoothing)

    def smooth(self, model: MujocoModel, known: Smoothing | None) -> CandidateFit:
        """Estimate the states alone, and the noise too unless other rows have made it known."""
        if known is None:
            return self._iterate(model, self._first_guess(model), hold=MAX_ITERATIONS)
        return self._restart(model, known, known.process_noise)

    def _restart(
        self, model: MujocoModel, like: Smoothing, known: float | None = None
    ) -> CandidateFit:
        begun = replace(like, states=self.segments.measured, process_noise=_WIDEST_PROCESS_NOISE)
        return self._iterate(model, begun, known, hold=_STATES_ALONE)

    def _outcomes(self, simulator: Any, states: np.ndarray) -> np.ndarray:
        segments = self.segments
        starts = np.hstack([segments.full_states(states), segments.earlier])
        visited = simulator.rollout(starts, segments.log.episodes.actions[:, None])
        return visited[:, 0, segments.task.root_size :]

    def _first_guess(self, model: MujocoModel) -> Smoothing:
        measured = self.segments.measured
        errors = (
            self._outcomes(make_simulator(model, self.rows, False), measured)
            - measured[self.segments.starts + 1]
        )
        spread = MAD_TO_DEVIATION * np.nanmedian(np.abs(errors), axis=0)
        for part in np.split(spread, [-self.segments.task.nv]):  # a joint may stand still
            part[:] = np.maximum(part, 0.01 * part.max() + 1e-9)
        return Smoothing(measured, spread / np.sqrt(2), spread, _WIDEST_PROCESS_NOISE)

    def _iterate(
        self, model: MujocoModel, at: Smoothing, known: float | None = None, hold: int = 0
    ) -> CandidateFit:
        """With a `known` process noise, only the states move. Values wait for `hold` iterations."""
        tight, determined = 0, None
        with progress_bar("Estimating states", MAX_ITERATIONS, " iterations") as bar:
            for number in range(MAX_ITERATIONS):
                moving = known is None and number >= hold
                if moving and determined is None:
                    determined = self._determined(model, at)
                fit, moves, scatter = self._linearise(model, at, determined if moving else None)
                step, settled = np.zeros(0), known is not None or hold == MAX_ITERATIONS
                if moving:
                    solution = fit.solution
                    step = bounded_step(model, solution, damping=1e-6, largest=_LARGEST_STEP)
                    settled = step @ solution.curvature @ step < _SETTLED**2 * len(step)
                    model = model.at(np.clip(model.point + step * model.scales, *model.bounds))
                states = at.states + at.noise * (moves @ [1, *step])
                after = replace(fit.smoothing or at, states=states)
                if known is None:
                    left = fit.solution.residuals + fit.solution.jacobian @ step
                    after = _reweighed(after, left, scatter)
                else:
                    after = replace(after, process_noise=max(_TIGHTENING * at.process_noise, known))
                # While the values are still far off, it is they that keep the process noise wide.
                tight += bool(
                    after.process_noise > _STOPPED_TIGHTENING * at.process_noise
                    and np.abs(step).max(initial=0) < _FAR_STEP
                )
                at = after
                bar.update()
                if tight >= _ITERATIONS_WHEN_TIGHT * (1 if settled else 2):
                    break
        unexplained = np.median(at.spread[self.segments.velocities] / self._typical_change)
        at = replace(at, unexplained=float(at.process_noise * unexplained))
        fit = fit.at(np.array(model.point))
        return replace(fit, smoothing=at, noise_bias=partial(self._bias, model, at))

    def _bias(self, model: MujocoModel, at: Smoothing) -> np.ndarray:
        """It grows with the noise's variance, so a fit to twice that has twice as much.

        This is simulation extrapolation (Cook and Stefanski, 1994).
        """
        noisier, measured = copy(self), self._rng.normal(self.segments.measured, at.noise)
        noisier.segments = replace(self.segments, measured=measured)
        doubled = replace(at, noise=np.sqrt(2) * at.noise, spread=np.sqrt(2) * at.spread)
        return noisier._restart(model, doubled).solution.values - model.point

    def _linearise(
        self, model: MujocoModel, at: Smoothing, determined: np.ndarray | None
    ) -> tuple[CandidateFit, np.ndarray, np.ndarray]:
        """The fit at this point, with the states eliminated.

        Also how the states move, at first and for a step in each parameter, and what pure
        measurement noise and pure process noise would leave. The parameters are held, unless
        `determined` gives the directions in which they may move.
        """
        segments, process_noise = self.segments, at.process_noise * at.spread
        simulator = make_simulator(model, self.rows, forces=False)
        outcomes = self._outcomes(simulator, at.states)
        defects = outcomes - at.states[segments.starts + 1]
        squares = np.nan_to_num(np.square(defects / process_noise).mean(axis=1), nan=np.inf)
        weights = 1 / (1 + squares / max(np.median(squares), 1))
        scale = np.sqrt(weights)[:, None] / process_noise

        def weighed(changes: np.ndarray) -> np.ndarray:
            return np.nan_to_num(changes * scale[:, :, None])

        by_value = np.zeros((*outcomes.shape, 0))
        if determined is not None:
            step = _PARAMETER_STEP * self._rng.choice([-1, 1])
            by_value = self._by_parameters(model, at.states, outcomes, step) @ determined
        by_state = self._by_state(simulator, at, outcomes)
        known = segments.known(at.noise)
        chain = Chain(segments.starts, weighed(by_state), at.noise * scale, known)
        # The columns: drawn measurement noise, drawn process noise, the data, and each parameter.
        misfits = np.zeros((*at.states.shape, 3 + by_value.shape[2]))
        misfits[:, :, 0] = self._rng.standard_normal(at.states.shape)
        misfits[:, :, 2] = (at.states - segments.measured) / at.noise
        gaps = weighed(np.dstack([0 * defects, 0 * defects, defects, by_value]))
        gaps[:, :, 1] = self._rng.standard_normal(outcomes.shape)
        moves, left = chain.solve(misfits, gaps)

        def change_by(disturbances: np.ndarray) -> np.ndarray:
            unmoved = np.zeros((*at.states.shape, disturbances.shape[2]))
            return chain.solve(unmoved, weighed(disturbances))[1]

        def change_under(other: MujocoModel) -> np.ndarray:
            changed = self._outcomes(make_simulator(other, self.rows, forces=False), at.states)
            return change_by((changed - outcomes)[:, :, None])[:, :, 0]

        nv, positions = model.task.nv, outcomes.shape[1] - model.task.nv
        steps = Steps(
            replace(
                segments.log,
                states=segments.full_states(at.states),
                settable=np.ones(self.rows, bool),
            ),
            known[segments.starts + 1],
            (left[segments.starts, -nv:, 2] * scale[:, -nv:]),
            lambda kicks: change_by(np.pad(kicks, ((0, 0), (positions, 0), (0, 0)))),
        )
        residuals, errors = left[:, :, 2], np.linalg.norm(left[:, :, 2], axis=1)
        fit = CandidateFit(
            model,
            Solution(np.array(model.point), residuals, left[:, :, 3:], errors, robust=False),
            change_under,
            noise_floor=np.sqrt(at.states.shape[1]),
            least_gain=_LEAST_GAIN,
            windows=self.rows,
            steps=steps,
            smoothing=replace(at, broken=float((weights < _BROKEN_WEIGHT).mean())),
        )
        return fit, moves[:, :, 2:], left[:, :, :2]

    def _determined(self, model: MujocoModel, at: Smoothing) -> np.ndarray:
        """The projection that removes the combinations of parameters which change no step.

        Wide differences would give those a false slope, so narrow ones find them.
        """
        outcomes = self._outcomes(make_simulator(model, self.rows, forces=False), at.states)
        matrix = (
            self._by_parameters(model, at.states, outcomes, narrow_steps(model))
            / at.spread[:, None]
        )
        sizes = np.nan_to_num(np.abs(matrix).max(axis=(1, 2)), nan=np.inf)
        rows = matrix[sizes <= np.quantile(sizes, _SMOOTH_SHARE, method="lower")].reshape(
            -1, len(model.free)
        )
        null = null_space(rows.T @ rows)
        return np.eye(len(null)) - null @ np.linalg.pinv(null)

    def _by_parameters(
        self, model: MujocoModel, states: np.ndarray, outcomes: np.ndarray, step: ArrayLike
    ) -> np.ndarray:
        """(steps, channels, parameters), for a change of one scale."""
        values, steps = (
            np.array(model.point),
            np.full(len(model.free), step),
        )
        wanted = values + steps * model.scales
        steps[np.clip(wanted, *model.bounds) != wanted] *= -1

        def change(shift: np.ndarray) -> np.ndarray:
            shifted = model.at(values + shift * model.scales)
            return self._outcomes(make_simulator(shifted, self.rows, False), states) - outcomes

        colouring = parameter_colouring(model.stock, model.free).of_outputs(
            np.s_[model.task.root_size :]
        )
        return jacobian(lambda shifts: [*map(change, shifts)], steps, colouring)

    def _by_state(self, simulator: Any, at: Smoothing, outcomes: np.ndarray) -> np.ndarray:
        """(steps, channels, channels), for a change of one deviation of the noise."""
        starts = self.segments.starts
        steps = _STATE_STEP * self._rng.choice([-1, 1], at.states.shape)[starts]

        def change(shift: np.ndarray) -> np.ndarray:
            states = at.states.copy()
            states[starts] += shift * at.noise
            return self._outcomes(simulator, states) - outcomes

        return jacobian(lambda shifts: [*map(change, shifts)], steps, self._state_colouring)


def _reweighed(at: Smoothing, left: np.ndarray, scatter: np.ndarray) -> Smoothing:
    """Match the sizes of what is left to what the two kinds of noise would leave."""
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
    process_noise = at.process_noise * np.clip(np.sqrt(needed), _TIGHTENING, _LOOSENING)
    return replace(
        at,
        noise=np.maximum(noise, 1e-3 * at.spread),
        process_noise=float(np.clip(process_noise, TIGHTEST_PROCESS_NOISE, 1)),
    )
