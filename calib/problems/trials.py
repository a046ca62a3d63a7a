"""A trial: a rough fit of one body's variants to a few rows, and how two trials compare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calib.datasets.audit import audit
from calib.datasets.episodes import Episodes
from calib.datasets.log import Finding, Log
from calib.estimation.losses import StepLoss
from calib.estimation.selection import MAIN_PARAMETERS
from calib.estimation.solver import ROUNDING, Solution, escape, solve
from calib.estimation.windows import EXACT, EXACT_SHARE, Windows, spread, start_rows, window_errors
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.specs import stock_model
from calib.problems.backends import hold_out_test
from calib.problems.config import FitConfig
from calib.problems.variants import Variant

_TRIAL_WINDOWS = 64  # are plenty for three parameters, and every variant is fitted to them
_SCORED_WINDOWS = 500  # enough to meet a contact that one step in a hundred has
_RESTARTS = 2  # friction has a false minimum on either side of the true one
_TRIAL_TOLERANCE = 1e-4  # a tenth of what counts as exact
_FAR_BETTER = 0.5  # the ratio of errors that overrules a claimed body, or the logged timing
_CLEAR = 3.0  # standard errors


@dataclass(frozen=True)
class VariantFit:
    """A candidate model at its start, the data as it sees them, and a rough fit to those."""

    model: MujocoModel
    log: Log
    test: Log  # which no trial looks at
    solution: Solution
    errors: np.ndarray  # on more windows than were fitted: variants may differ in rare contacts
    variants: tuple[MujocoModel, ...] = ()  # every variant, unless this one is exact

    @property
    def exact_share(self) -> float:
        return float((self.errors < EXACT).mean())

    @property
    def is_exact(self) -> bool:
        return self.exact_share > EXACT_SHARE

    @property
    def log_errors(self) -> np.ndarray:
        return np.log(np.maximum(self.errors, ROUNDING))

    def noting(self, *findings: Finding) -> VariantFit:
        return replace(self, log=replace(self.log, findings=(*self.log.findings, *findings)))


def best_variant(
    episodes: Episodes, variants: list[Variant], config: FitConfig, shift: int
) -> VariantFit:
    rng, layout = np.random.default_rng(config.seed), variants[0][0]
    log, test = hold_out_test(audit(episodes, layout, shift), config, rng)
    usable = start_rows(log, 1)
    fitted, scored = (
        Windows.cut(log, layout, spread(usable, count, rng))
        for count in (_TRIAL_WINDOWS, _SCORED_WINDOWS)
    )

    def try_out(model: MujocoModel, start: np.ndarray) -> VariantFit:
        solution = solve(model.at(start), fitted, StepLoss(), _TRIAL_TOLERANCE)
        errors = window_errors(scored.residuals_of(model.at(solution.values)))
        return VariantFit(model, log, test, solution, errors)

    def compare(start: np.ndarray | None) -> VariantFit:
        models = distinct_models(variants, config)
        first = next(models)
        best = try_out(first, np.array(first.point) if start is None else start)
        while best.exact_share < 1 and (model := next(models, None)):
            trial = try_out(model, best.solution.values)
            best = trial if clearly_better(trial, best) else best
        return best

    best = compare(None)
    for _ in range(_RESTARTS):
        if best.is_exact:
            break
        # Even with no better point, early variants deserve a try from where later ones got to.
        better = escape(best.model, fitted, best.solution)
        best = compare(best.solution.values if better is None else better)
        if better is None:
            break
    return (
        best if best.is_exact else replace(best, variants=tuple(distinct_models(variants, config)))
    )


def distinct_models(variants: list[Variant], config: FitConfig) -> Iterator[MujocoModel]:
    """A model for each variant whose physics differ from every earlier one's."""
    seen = set()
    for task, engine in variants:
        stock = stock_model(task, engine)
        physics = (task.xml_file, stock.geom_margin.tobytes(), stock.body_mass.tobytes())
        if physics not in seen:
            seen.add(physics)
            model = MujocoModel.build(
                task,
                engine,
                config.names(MAIN_PARAMETERS),
                config.init,
                config.fix,
                config.bounds,
                config.threads,
            )
            model.require_free()
            yield model


def far_better(trial: VariantFit, best: VariantFit) -> bool:
    return bool(trial.log_errors.mean() < best.log_errors.mean() + np.log(_FAR_BETTER))


def clearly_better(
    trial: VariantFit, best: VariantFit, least_gain: float = StepLoss.least_gain
) -> bool:
    """Compared window by window, so that chance does not overrule the dataset's labels."""
    gains = best.log_errors - trial.log_errors
    significant = gains.mean() > max(_CLEAR * gains.std() / np.sqrt(len(gains)), least_gain)
    return significant or (trial.is_exact and trial.exact_share > best.exact_share)
