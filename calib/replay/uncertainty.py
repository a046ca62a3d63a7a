"""Intervals and a status for each fitted parameter."""

import numpy as np
from scipy.special import stdtrit

from calib.estimates import Estimate, Status
from calib.replay.solver import Solution
from calib.simulators.mujoco_world import MujocoWorld

_CLUSTERS = 30
# Noise on start states and missing physics bias a replay, and more windows do not remove bias.
# The allowance for it is the scatter that a fit to this many windows would have.
_WINDOWS_FOR_BIAS = 8
_NO_EFFECT = 1e-6  # change in error for a change of one scale
_CONFOUNDED = 1e6  # variance inflation from the other parameters
# Rounding and small engine differences are not random, so scatter does not show them.
_NARROWEST = 1e-4


def has_no_effect(solution: Solution) -> np.ndarray:
    return np.sqrt(np.diag(solution.curvature) / len(solution.errors)) < _NO_EFFECT


def estimates(world: MujocoWorld, solution: Solution) -> tuple[dict[str, Estimate], np.ndarray]:
    """Estimates by name, and their covariance, which is zero for undetermined parameters."""
    dead = has_no_effect(solution)
    live = np.ix_(~dead, ~dead)
    norms = np.sqrt(np.diag(solution.curvature)[~dead])
    correlation = solution.curvature[live] / np.outer(norms, norms)
    confounded = np.zeros_like(dead)
    inflation = np.diag(np.linalg.inv(correlation + 1e-12 * np.eye(len(norms))))
    confounded[~dead] = inflation > _CONFOUNDED

    clusters = min(_CLUSTERS, len(solution.errors))
    determined = ~dead & ~confounded
    covariance = _covariance(solution, clusters) * np.outer(determined, determined)
    widths = np.maximum(stdtrit(clusters - 1, 0.975) * np.sqrt(np.diag(covariance)), _NARROWEST)

    results = {}
    for index, parameter in enumerate(world.free):
        value, width = float(solution.values[index]), float(widths[index]) * parameter.scale
        if determined[index]:
            results[parameter.name] = Estimate.within(
                parameter, value, value - width, value + width
            )
        else:
            status: Status = "no_effect" if dead[index] else "confounded"
            results[parameter.name] = Estimate(value, None, None, status)
    return results, covariance * np.outer(world.scales, world.scales)


def _covariance(solution: Solution, clusters: int) -> np.ndarray:
    """The sandwich covariance over blocks of windows, plus an allowance for bias."""
    scores = solution.scores
    # The second term comes from the curvature of the Cauchy loss.
    squares = np.einsum("wp,wq->pq", scores, scores)
    hessian = solution.curvature - 2 * squares / solution.loss_scale**2
    totals = np.array([block.sum(axis=0) for block in np.array_split(scores, clusters)])
    scatter = clusters * np.atleast_2d(np.cov(totals, rowvar=False))
    bias = squares * len(scores) / _WINDOWS_FOR_BIAS
    inverse = np.linalg.pinv(hessian, 1e-13, hermitian=True)
    return inverse @ (scatter + bias) @ inverse
