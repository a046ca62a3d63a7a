"""Which task and engine recorded a dataset, by a trial replay of each candidate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calib.config import FitConfig
from calib.datasets.audit import audit
from calib.datasets.episodes import Episodes
from calib.datasets.problem import Problem
from calib.datasets.windows import EXACT, Windows, split, spread, start_rows, window_errors
from calib.errors import InputError
from calib.replay.candidates import Variant, claimed_task, shape_error, tasks_by_body, variants_of
from calib.replay.solver import ROUNDING, Solution, escape, solve
from calib.simulators.models import stock_model
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.task_ids import id_in_name

DEFAULT_PARAMETERS = ("friction", "gain", "gravity")
_TRIAL_WINDOWS = 64
_SCORED_WINDOWS = 500
_RESTARTS = 2
_TRIAL_TOLERANCE = 1e-4
_FAR_BETTER = 0.5  # the ratio of errors that overrules a claimed body, or the logged timing


@dataclass(frozen=True)
class Trial(Problem):
    """A candidate world, the data as it sees them, and a rough fit to the training part."""

    world: MujocoWorld
    solution: Solution
    errors: np.ndarray  # on more windows than were fitted: variants may differ in rare contacts
    rivals: tuple[MujocoWorld, ...] = ()  # every variant, unless this one is exact

    @property
    def exact_share(self) -> float:
        return float((self.errors < EXACT).mean())

    @property
    def is_exact(self) -> bool:
        return self.exact_share > 0.9

    @property
    def log_errors(self) -> np.ndarray:
        return np.log(np.maximum(self.errors, ROUNDING))


def detect(episodes: Episodes, config: FitConfig) -> Trial:
    """The candidate that replays the data best. Ties go to what the dataset's labels suggest."""
    claim = claimed_task(episodes, config.env)
    hint = config.env or (episodes.origin.env_id if claim else id_in_name(episodes.origin.name))
    best, refusal = None, None
    for tasks in tasks_by_body(episodes, claim, hint):
        try:
            trial = _best_aligned(
                episodes, list(variants_of(tasks, episodes, hint, config)), config
            )
        except InputError as error:  # such as a parameter that only the other body has
            refusal = refusal or error
            if claim and not best:
                break
            continue
        if not best or _far_better(trial, best):
            best = trial
        if best.is_exact:
            break
    if not best:
        raise refusal or shape_error(episodes, None)
    if config.env and claim and best.world.task.body != claim.body:
        raise InputError(
            f"{episodes.origin.name} does not look like {config.env}: it replays far better as "
            f"{best.world.task.id}. Pass --env {best.world.task.id}, or leave --env out."
        )
    return best


def identify(episodes: Episodes, config: FitConfig) -> Problem:
    """The problem alone, for a backend that must find the values by itself.

    Given both the environment and the engine, it runs no trial.
    """
    task = claimed_task(episodes, config.env) if config.env else None
    if task and config.engine != "auto":
        world = next(_distinct_worlds([(task, config.engine)], config))
        return Problem(world, *split(audit(episodes, task), np.random.default_rng(config.seed)))
    trial = detect(episodes, config)
    return Problem(trial.world, trial.training, trial.held_out)


def _best_aligned(episodes: Episodes, variants: list[Variant], config: FitConfig) -> Trial:
    """The best variant, with the actions moved by a step if that replays far better."""
    logged = _best_variant(episodes, variants, config, shift=0)
    if logged.is_exact or np.median(episodes.lengths) < 3:
        return logged
    closest = [(logged.world.task, logged.world.engine)]
    shifted = {shift: _best_variant(episodes, closest, config, shift) for shift in (-1, 1)}
    shift = min(shifted, key=lambda shift: shifted[shift].log_errors.mean())
    if _far_better(shifted[shift], logged):
        moved = _best_variant(episodes, variants, config, shift)
        # Actions that seem early by about a step, and not by exactly one, are delayed.
        may_lag = shift < 0 and (config.chooses_parameters or "delay" in logged.world.values)
        return logged if may_lag and not moved.is_exact else moved
    return logged


def _best_variant(
    episodes: Episodes, variants: list[Variant], config: FitConfig, shift: int
) -> Trial:
    rng, layout = np.random.default_rng(config.seed), variants[0][0]
    training, held_out = split(audit(episodes, layout, shift), rng)
    usable = start_rows(training, 1)
    fitted, scored = (
        Windows.cut(training, layout, spread(usable, count, rng), 1)
        for count in (_TRIAL_WINDOWS, _SCORED_WINDOWS)
    )

    def attempt(world: MujocoWorld, start: np.ndarray) -> Trial:
        solution = solve(world, fitted, start, _TRIAL_TOLERANCE)
        errors = window_errors(scored.residuals_at(world, solution.values))
        return Trial(world, training, held_out, solution, errors)

    def compare(start: np.ndarray | None) -> Trial:
        worlds = _distinct_worlds(variants, config)
        first = next(worlds)
        best = attempt(first, np.array(first.start) if start is None else start)
        while best.exact_share < 1 and (world := next(worlds, None)):
            trial = attempt(world, best.solution.values)
            best = trial if _clearly_better(trial, best) else best
        return best

    best = compare(None)
    for _ in range(_RESTARTS):
        if best.is_exact:
            break
        # Even with no better point, early variants deserve a try from where later ones got to.
        better = escape(best.world, fitted, best.solution)
        best = compare(best.solution.values if better is None else better)
        if better is None:
            break
    return (
        best if best.is_exact else replace(best, rivals=tuple(_distinct_worlds(variants, config)))
    )


def _distinct_worlds(variants: list[Variant], config: FitConfig) -> Iterator[MujocoWorld]:
    """A world for each variant whose physics differ from every earlier one's."""
    seen = set()
    for task, engine in variants:
        model = stock_model(task, engine)
        physics = (task.xml_file, model.geom_margin.tobytes(), model.body_mass.tobytes())
        if physics not in seen:
            seen.add(physics)
            world = MujocoWorld.build(
                task,
                engine,
                config.names(DEFAULT_PARAMETERS),
                config.init,
                config.fix,
                config.bounds,
                config.threads,
            )
            world.require_free()
            yield world


def _far_better(trial: Trial, best: Trial) -> bool:
    return bool(trial.log_errors.mean() < best.log_errors.mean() + np.log(_FAR_BETTER))


def _clearly_better(trial: Trial, best: Trial) -> bool:
    """Compared window by window, so that chance does not overrule the dataset's labels."""
    gains = best.log_errors - trial.log_errors
    significant = gains.mean() > max(3 * gains.std() / np.sqrt(len(gains)), 0.3)
    return significant or (trial.is_exact and trial.exact_share > best.exact_share)
