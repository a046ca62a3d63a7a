"""Which task and engine recorded a dataset, by a trial replay of each candidate."""

from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.datasets.audit import audit
from calib.datasets.episodes import Episodes
from calib.datasets.kinematics import NORMALISED, UNRELATED, Kinematics
from calib.datasets.log import Log
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task_ids import id_in_name
from calib.problems.backends import hold_out_test
from calib.problems.config import FitConfig
from calib.problems.timing import best_aligned, best_period
from calib.problems.trials import VariantFit, distinct_models, far_better
from calib.problems.variants import (
    Variant,
    claimed_task,
    shape_error,
    tasks_by_body,
    variants_of,
)

type _Body = tuple[list[Variant], VariantFit]  # its variants, and the best trial of them


def detect(episodes: Episodes, config: FitConfig) -> VariantFit:
    """The candidate that replays the data best. Ties go to what the dataset's labels suggest."""
    claim = claimed_task(episodes, config.env)
    hint = config.env or (episodes.origin.env_id if claim else id_in_name(episodes.origin.name))
    bodies: list[_Body] = []
    refusal = None
    for tasks in tasks_by_body(episodes, claim, hint):
        try:
            variants = list(variants_of(tasks, episodes, hint, config))
            bodies.append((variants, best_aligned(episodes, variants, config)))
        except InputError as error:  # such as a parameter that only the other body has
            refusal = refusal or error
            if claim and not bodies:
                break
            continue
        if _best([trial for _, trial in bodies]).is_exact:
            break
    if not bodies:
        raise refusal or shape_error(episodes, None)
    best = _best([trial for _, trial in bodies])
    if not best.is_exact:
        best = _with_conventions(episodes, bodies, config, named=bool(hint))
    if config.env and claim and best.model.task.body != claim.body:
        raise InputError(
            f"{episodes.origin.name} does not look like {config.env}: it replays far better as "
            f"{best.model.task.id}. Pass --env {best.model.task.id}, or leave --env out."
        )
    return best


def identify(episodes: Episodes, config: FitConfig) -> tuple[MujocoModel, Log, Log]:
    """The model, the log and the test log, for a backend that must find the values by itself.

    Given both the environment and the engine, it runs no trial, unless the period is in doubt.
    """
    task = claimed_task(episodes, config.env) if config.env else None
    if task and config.engine != "auto":
        model = next(distinct_models([(task, config.engine)], config))
        log, test = hold_out_test(audit(episodes, task), config, np.random.default_rng(config.seed))
        if (motion := Kinematics.of(log, task)).suits_period:
            return model, replace(log, findings=(*log.findings, *motion.findings())), test
    found = detect(episodes, config)
    return found.model, found.log, found.test


def _best(trials: list[VariantFit]) -> VariantFit:
    """The first, which is the likeliest, unless a later one is far better."""
    best = trials[0]
    for trial in trials[1:]:
        best = trial if far_better(trial, best) else best
    return best


def _with_conventions(
    episodes: Episodes, bodies: list[_Body], config: FitConfig, named: bool
) -> VariantFit:
    """Where no body replays exactly, the log's conventions may be why, and not its physics."""
    best = _best([trial for _, trial in bodies])
    checks = [{finding.check for finding in _motion(trial).findings()} for _, trial in bodies]
    if all(NORMALISED in found for found in checks):
        return best.noting(*_motion(best).findings())
    if not named and all(UNRELATED in found for found in checks):
        raise InputError(
            f"No built-in body fits {episodes.origin.name}. It has the shapes of "
            f"{best.model.task.id}, but read as that, its positions do not follow its velocities. "
            "Name the environment that recorded it with --env, which takes any registered "
            "Gymnasium id."
        )
    # A wrong period can make another body of the same shapes seem the closest.
    trials, has_rivals = [trial for _, trial in bodies], not _motion(best).suits_period
    for index in np.argsort([_motion(trial).period_ratio for trial in trials]):
        if (has_rivals or trials[index] is best) and NORMALISED not in checks[index]:
            trials[index] = best_period(episodes, bodies[index][0], config, trials[index])
            if trials[index].is_exact:
                return trials[index]
    best = _best(trials)
    return best.noting(*_motion(best).findings())


def _motion(trial: VariantFit) -> Kinematics:
    return Kinematics.of(trial.log, trial.model.task)
