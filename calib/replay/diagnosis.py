"""What else is wrong: further parameters, or another engine, that the residuals ask for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from calib.replay.attempts import Attempt, Method, t_score
from calib.simulators.mujoco_world import MujocoWorld

CANDIDATES = ("mass", "mass:*", "damping", "armature", "frictionloss", "stiffness", "delay")
_MOST_CHANGES, _SOLVED = 5, 3  # in all, and of the candidates for each
_NUDGE = 0.01  # of a candidate's scale
_CLEAR = 3.0  # standard errors
_LEAST_SHARE = 0.02  # of the squared error, for logged starts
_LEAST_CHI_SQUARED = 16.0  # for estimated ones
_FAINT_SHARE = 0.01  # of the squared error; noise of 10 to 30% alone gave 0.002 to 0.004


class Lead(NamedTuple):
    """How well one change to the model would explain the residuals, to first order."""

    explained: float  # of the weighted sum of squares
    t_score: float


def lead(attempt: Attempt, other: MujocoWorld) -> Lead:
    solution = attempt.solution
    roots = np.sqrt(solution.weights)[:, None]
    column = np.nan_to_num(attempt.respond(other)) * roots
    # A contact that switches within the change would otherwise speak for every row.
    sizes = np.linalg.norm(column, axis=1, keepdims=True)
    if not sizes.any():
        return Lead(0.0, 0.0)
    column = column * np.minimum(np.quantile(sizes[sizes > 0], 0.95) / (sizes + 1e-300), 1)
    known = solution.jacobian * roots[:, :, None]
    overlap = np.linalg.lstsq(solution.curvature, np.einsum("wrp,wr->p", known, column))[0]
    column = column - known @ overlap
    pulls = (column * solution.residuals * roots).sum(axis=1)
    return Lead(float(pulls.sum() ** 2 / (np.square(column).sum() + 1e-300)), abs(t_score(pulls)))


def nudged(attempt: Attempt, name: str) -> MujocoWorld:
    """The fitted world, with one more parameter a little larger."""
    world = attempt.fitted.freeing(name)
    return world.at([*world.start[:-1], world.start[-1] + _NUDGE * world.free[-1].scale])


def candidates(world: MujocoWorld) -> list[str]:
    names = [parameter.name for parameter in world.find(CANDIDATES, strict=False)]
    return [name for name in names if name not in world.values]


def _is_promising(attempt: Attempt, found: Lead) -> bool:
    solution = attempt.solution
    if attempt.smoothing:
        return found.explained > _LEAST_CHI_SQUARED and found.t_score > _CLEAR / 2
    return found.explained > _LEAST_SHARE * (solution.weights * solution.errors**2).sum()


def diagnose(
    attempt: Attempt,
    method: Method,
    checker: Callable[[], Method],
    rivals: Sequence[MujocoWorld],
    adds_parameters: bool,
) -> tuple[Attempt, list[str]]:
    """Make each change that clearly lowers the error on the checker's rows, the best first.

    `rivals` are the same body in other versions or on other engines. Also returns the reasons.
    """
    reasons: dict[str, str] = {}
    for _ in range(_MOST_CHANGES):
        if attempt.is_exact:
            break
        fitted = attempt.fitted
        others = [
            fitted.moved_to(r) for r in rivals if (r.task, r.engine) != (fitted.task, fitted.engine)
        ]
        options = [(lead(attempt, world), world) for world in others]
        for name in candidates(fitted) if adds_parameters else []:
            options.append((lead(attempt, nudged(attempt, name)), fitted.freeing(name)))
        options.sort(key=lambda option: -option[0].explained)
        worlds = [world for found, world in options[:_SOLVED] if _is_promising(attempt, found)]
        if not worlds:
            break
        check = checker().check(attempt)
        trials = [method.solve(world, np.array(world.start), attempt) for world in worlds]
        best, gains = max(
            ((t, check.gains(t.fitted)) for t in trials), key=lambda pair: pair[1].mean()
        )
        if not _is_clear(check, gains):
            break
        if len(best.world.free) > len(fitted.free):
            reasons[best.world.names[-1]] = reason_for(check, gains)
        attempt = best

    for name in list(reasons)[:-1]:  # a later change may have made an earlier one needless
        world = attempt.fitted.without(name)
        simpler = method.solve(world, np.array(world.start), attempt)
        check = checker().check(simpler)
        if simpler.is_exact or not _is_clear(check, check.gains(attempt.fitted)):
            attempt = simpler
            del reasons[name]
    return attempt, [f"{name} was added: {reason}" for name, reason in reasons.items()]


def _is_clear(check: Attempt, gains: np.ndarray) -> bool:
    return gains.mean() > check.least_gain and t_score(gains) > _CLEAR


def reason_for(check: Attempt, gains: np.ndarray) -> str:
    if check.smoothing:
        return f"it lowers the error on other rows by {t_score(gains):.0f} standard errors."
    factor = np.exp(gains.mean() / 2)
    change = f"{factor:,.0f}-fold" if factor > 10 else f"by {1 - 1 / factor:.0%}"
    return f"it lowers the error on other rows {change}."


def missing_structure(attempt: Attempt) -> Literal["none", "faint", "clear"]:
    """How strongly the residuals under estimated states ask for a change that was not made.

    Heavy noise biases the estimated states a little, which alone gives the candidates faint leads.
    """
    fitted = attempt.fitted
    limit = fitted.task.action_limit

    def asks_for(probe: MujocoWorld) -> float:
        found = lead(attempt, probe)
        significant = found.explained > 2 * _LEAST_CHI_SQUARED and found.t_score > _CLEAR
        return significant * found.explained / float(np.square(attempt.solution.errors).sum())

    names = [name for name in ("friction", "gain", "gravity") if name not in fitted.values]
    suspects = [nudged(attempt, name) for name in (*names, *fitted.fixed)]
    # The outline of a dead band or a saturation, which no parameter has.
    suspects.append(
        replace(fitted, transformer=lambda _, a: a - _NUDGE * limit * np.tanh(8 * a / limit))
    )
    if any(map(asks_for, suspects)):
        return "clear"
    share = max((asks_for(nudged(attempt, name)) for name in candidates(fitted)), default=0)
    return "clear" if share > _FAINT_SHARE else "faint" if share else "none"
