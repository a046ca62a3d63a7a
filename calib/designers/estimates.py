"""From a Gaussian over designs to each parameter's value and interval."""

from dataclasses import replace

import numpy as np

from calib.designers.space import DesignSpace
from calib.estimation.estimates import Estimate
from calib.models.model import Model

_NORMAL_95 = 1.96  # standard deviations that hold 95% of a Gaussian
_QUANTILES_95 = (0.025, 0.975)


def estimates(
    model: Model,
    space: DesignSpace,
    design: np.ndarray,
    covariance: np.ndarray,
    identifiable: np.ndarray,
) -> dict[str, Estimate]:
    margin = _NORMAL_95 * np.sqrt(np.diag(covariance))
    rows = space.values(np.array([design, design - margin, design + margin])).T.tolist()
    return {
        parameter.name: Estimate.within(parameter, *row)
        if is_identifiable
        else Estimate.without_effect(parameter, row[0])
        for parameter, row, is_identifiable in zip(model.free, rows, identifiable, strict=True)
    }


def weigh_allowed(
    parameters: dict[str, Estimate], space: DesignSpace, draws: np.ndarray
) -> tuple[dict[str, Estimate], dict[str, list[list[float]]]]:
    """A restricted parameter takes its most often drawn value. Also gives each value's share."""
    parameters, weights = dict(parameters), {}
    for column, allowed in space.allowed.items():
        shares, name = (draws[:, [column]] == allowed).mean(axis=0), space.names[column]
        weights[name] = np.column_stack([allowed, shares]).tolist()
        low, high = np.quantile(draws[:, column], _QUANTILES_95, method="nearest").tolist()
        value = allowed[int(shares.argmax())]
        parameters[name] = replace(parameters[name], value=value, low=low, high=high)
    return parameters, weights
