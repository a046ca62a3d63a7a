"""An estimate for each fitted parameter: its interval, its status, and what that means in words."""

import numpy as np

from calib.estimation.estimates import Estimate, advice_for
from calib.estimation.estimators import CandidateFit, t_score
from calib.estimation.uncertainty import QUANTILE, has_no_effect

# Variance inflation from the other parameters. Past the lower one, it counts if the fit is weak.
_CONFOUNDED, _NEARLY_CONFOUNDED = 1e6, 1e3
_INVOLVED = 0.1  # of the largest part in an undetermined direction; less is not worth naming
# Rounding and small engine differences are not random, so scatter does not show them.
_NARROWEST = 1e-4
_SCAN_POINTS = 16  # across friction's range, each about 1.4 times the next
_CLEAR = 2.5  # standard errors, so that the limit holds 99 times in 100


def estimates(fit: CandidateFit, covariance: np.ndarray) -> tuple[dict[str, Estimate], np.ndarray]:
    """Estimates by name, and their covariance, which is zero for undetermined parameters.

    `covariance` is in units of the scales.
    """
    model, solution = fit.model, fit.solution
    dead, norms = has_no_effect(solution), np.sqrt(np.diag(solution.curvature))
    norms[dead] = np.inf
    correlation = solution.curvature / np.outer(norms, norms) + np.diag(dead + 1e-12)
    inflation = np.linalg.inv(correlation)
    widths = np.maximum(QUANTILE * np.sqrt(np.diag(covariance)), _NARROWEST) * model.scales

    results = {}
    for index, parameter in enumerate(model.free):
        value, width = float(solution.values[index]), float(widths[index])
        estimate = Estimate.within(parameter, value, value - width, value + width)
        vague = width > 0.1 * max(abs(value), parameter.scale)
        if inflation[index, index] > (_NEARLY_CONFOUNDED if vague else _CONFOUNDED):
            estimate = Estimate(
                value, None, None, "confounded", _combination(fit, inflation[index], norms)
            )
        elif dead[index]:
            estimate = Estimate.without_effect(parameter, value)
        if parameter.kind == "friction" and estimate.status in ("weak", "no_effect", "at_bound"):
            estimate = _lower_limit(fit, index) or estimate
        results[parameter.name] = estimate
    scales = model.scales * [estimate.high is not None for estimate in results.values()]
    return results, covariance * np.outer(scales, scales)


def _combination(fit: CandidateFit, direction: np.ndarray, norms: np.ndarray) -> str:
    """`direction` is one in which the data allow the parameters to move, weighted by `norms`."""
    model = fit.model
    involved = np.flatnonzero(np.abs(direction) > _INVOLVED * np.abs(direction).max())
    names = [model.names[index] for index in involved]
    with np.errstate(all="ignore"):  # a value may be zero
        moves = (direction / norms * model.scales / fit.solution.values)[involved]
        powers = moves / moves[0]
    listed = " and ".join([", ".join(names[:-1]), names[-1]])
    known = f"a combination of {listed}"
    if np.allclose(powers, 1, atol=0.05):
        known = "/".join(names) if len(names) == 2 else f"the ratio between {listed}"
    elif len(names) == 2 and np.allclose(powers, [1, -1], atol=0.05):
        known = "*".join(names)
    return f"Only {known} is determined. Measure one of them, and hold it with --fix."


def _lower_limit(fit: CandidateFit, index: int) -> Estimate | None:
    """Where nothing slips, any friction above some value fits equally well."""
    fitted, parameter = fit.model, fit.model.free[index]

    def is_worse(value: float) -> bool:
        gains = fit.gains(fitted.at([*fitted.point[:index], value, *fitted.point[index + 1 :]]))
        return bool(gains.mean() < -fit.least_gain / 10 and t_score(gains) < -_CLEAR)

    if is_worse(parameter.high):
        return None
    values = np.geomspace(parameter.high, max(parameter.low, 1e-3), _SCAN_POINTS)[1:].tolist()
    limit = next((value for value in values if is_worse(value)), None)
    if limit is None:
        return None
    value = (
        parameter.nominal
        if parameter.nominal > limit and not is_worse(parameter.nominal)
        else fitted.point[index]
    )
    note = f"Nothing slips in these data, so it is only known to be above {limit:.2g}."
    return Estimate(value, limit, None, "weak", f"{note} {advice_for(parameter)}")
