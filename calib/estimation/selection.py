"""Forward selection: further parameters, or another engine, that validation data ask for."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from calib.estimation.estimators import BLOCKS, CandidateFit, Estimator, t_score
from calib.estimation.score_test import Score, nudged, score
from calib.models.mujoco.model import MujocoModel

MAIN_PARAMETERS = ("friction", "gain", "gravity")
_USUAL_CAUSES = ("mass", "mass:*", "damping", "armature", "frictionloss", "stiffness", "delay")
_MOST_CHANGES = 5  # in a stage; a gap that needs more is not one of these
_SOLVED = 3  # candidates in a turn, the best by their score: each costs a fit
_LEAST_SHARE = 0.02  # of the squared error; a candidate with less could not pass validation
LEAST_CHI_SQUARED = 16.0  # the same under estimated states: four standard errors
_LEAST_T_SCORE = 1.5  # a score below this comes from a few rows
_PROMISING = 0.3  # of the least gain; a linear refit finds only a part of what a solve would
_FALSE_ALARMS = 0.025  # the chance that a turn adds anything needless


class Candidate(NamedTuple):
    """Parameters that are added together, or not at all."""

    label: str
    names: tuple[str, ...]
    least_share: float = (
        _LEAST_SHARE  # of the squared error, that a single one must promise to explain
    )


type CandidateStage = Sequence[Candidate]  # these compete, and are tried before the next stage's


def single_candidates(model: MujocoModel) -> CandidateStage:
    """The usual causes of a gap that the main parameters leave."""
    return [Candidate(p.name, (p.name,)) for p in model.find(_USUAL_CAUSES, strict=False)]


def untried(candidates: Iterable[Candidate], model: MujocoModel) -> list[Candidate]:
    """The candidates, without the parameters that the model fits or holds already."""
    taken = model.values
    left = (c._replace(names=tuple(n for n in c.names if n not in taken)) for c in candidates)
    return [candidate for candidate in left if candidate.names]


def select_model(
    fit: CandidateFit,
    estimator: Estimator,
    validator: Callable[[], Estimator],
    stages: Sequence[CandidateStage],
    variants: Sequence[MujocoModel],
) -> tuple[CandidateFit, list[str]]:
    """Make each change that clearly lowers the error on the validator's rows, the best first.

    `variants` are the same body in other versions or on other engines. Also returns the reasons.
    """
    reasons: list[str] = []
    for number, stage in enumerate(stages or [()]):
        added: dict[Candidate, str] = {}
        for _ in range(_MOST_CHANGES):
            # The variants have been tried already, unless the model has changed since.
            untested = variants if added or not number else ()
            options = [] if fit.is_exact else _options(fit, stage, untested)
            if not (promising := _promising(fit, options)):
                break
            check = validator().check(fit)
            trials = [estimator.solve(option.model, fit) for option in promising]
            gains = [check.gains(trial.model) for trial in trials]
            best = int(np.argmax([gain.mean() for gain in gains]))
            if not is_clear(check, gains[best], len(options)):
                break
            fit = trials[best]
            if candidate := promising[best].candidate:
                added[candidate] = _reason(candidate, check, gains[best])
        for candidate in list(added)[:-1]:  # a later change may have made it needless
            simpler = estimator.solve(fit.model.without(*candidate.names), fit)
            check = validator().check(simpler)
            if simpler.is_exact or not is_clear(check, check.gains(fit.model), len(stage)):
                fit = simpler
                del added[candidate]
        reasons += added.values()
    return fit, reasons


def is_clear(check: CandidateFit, gains: np.ndarray, comparisons: int = 1) -> bool:
    """Whether the gains are large and sure, with Bonferroni's allowance for many comparisons."""
    blocks = min(BLOCKS, check.span)  # overlapping windows are not separate evidence
    needed = stdtrit(blocks - 1, 1 - _FALSE_ALARMS / comparisons)
    return bool(gains.mean() > check.least_gain and t_score(gains, blocks) > needed)


class _Option(NamedTuple):
    model: MujocoModel
    candidate: Candidate | None = None  # or else it is a variant


def _options(
    fit: CandidateFit, stage: CandidateStage, variants: Sequence[MujocoModel]
) -> list[_Option]:
    model = fit.model
    others = [v for v in variants if (v.task, v.engine) != (model.task, model.engine)]
    moved = [model.moved_to(variant) for variant in others]
    return [
        # A score has no sign, so it would also favour a variant that lies the opposite way.
        *(
            _Option(m)
            for m in moved
            if fit.gains(m, refit=True).mean() > _PROMISING * fit.least_gain
        ),
        *(_Option(model.freeing(*c.names), c) for c in untried(stage, model)),
    ]


def _promising(fit: CandidateFit, options: list[_Option]) -> list[_Option]:
    """The options that are worth a fit. A score follows one direction, so groups always are."""
    solution, scored, groups = fit.solution, [], []
    for option in options:
        names = option.candidate.names if option.candidate else ()
        if len(names) > 1:
            groups.append(option)
        else:
            scored.append(
                (score(fit, nudged(fit.model, *names) if names else option.model), option)
            )

    def is_promising(found: Score, candidate: Candidate | None) -> bool:
        if fit.smoothing:
            return found.explained > LEAST_CHI_SQUARED and found.t_score > _LEAST_T_SCORE
        share = candidate.least_share if candidate else _LEAST_SHARE
        return found.explained > share * (solution.weights * solution.errors**2).sum()

    scored.sort(key=lambda pair: -pair[0].explained)
    return [
        option for found, option in scored[:_SOLVED] if is_promising(found, option.candidate)
    ] + groups


def _reason(candidate: Candidate, check: CandidateFit, gains: np.ndarray) -> str:
    factor = np.exp(gains.mean() / 2)
    change = f"{factor:,.0f}-fold" if factor > 10 else f"by {1 - 1 / factor:.0%}"
    if check.smoothing:
        change = f"by {t_score(gains):.0f} standard errors"
    verb = "was" if len(candidate.names) == 1 else "were"
    return f"{candidate.label} {verb} added: the validation error falls {change}."
