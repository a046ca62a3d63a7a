"""From a dataset and settings to a backend's problem, and the test data that it never sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calib.core.errors import InputError
from calib.core.jobs.pool import Pool
from calib.datasets.audit import audit_plain
from calib.datasets.episodes import Episodes
from calib.datasets.grids import audit_grid, grid_task_of
from calib.datasets.kinematics import refuse_normalised
from calib.datasets.log import Log
from calib.datasets.sources import Source, load_dataset, require_logs
from calib.datasets.velocities import with_velocities
from calib.estimation.losses import StepLoss
from calib.estimation.problem import Problem, RoughFit
from calib.estimation.selection import single_candidates
from calib.models.catalogue import build_model, is_registered, open_task, typed_task
from calib.models.grid.tasks import GridTask
from calib.models.model import Model
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import find_task, is_known
from calib.models.task import Task
from calib.problems.backends import (
    GROUNDINGS,
    choose_backend,
    default_names,
    fits_parameters,
    hold_out_test,
)
from calib.problems.config import FitConfig
from calib.problems.detection import detect, identify
from calib.problems.idle_options import refuse_idle_bounds, refuse_idle_options
from calib.problems.variants import matching_tasks


def pose(
    dataset: Source | Sequence[Source], config: FitConfig, pool: Pool | None = None
) -> tuple[str, Problem, Log]:
    """The backend's name, its problem, and the test log."""
    if config.model:
        from calib.problems.robots import pose_robot  # PyArrow is slow to import

        require_logs(dataset)
        backend = choose_backend(None, None, config)
        refuse_idle_options(config, backend, None, pool)
        problem, test = pose_robot(dataset, config, fits_parameters(backend, config))
        refuse_idle_bounds(config, problem)
        return backend, problem, test
    episodes = load_dataset(dataset, config.max_rows)
    task = other_task(episodes, config)
    backend = choose_backend(episodes, task, config)
    refuse_idle_options(config, backend, task, pool)
    if task is None and config.env and backend == "replay":
        episodes = with_velocities(episodes, find_task(config.env))
    if backend in GROUNDINGS:
        config = replace(config, backend=backend)  # which the choice of test data depends on
    free = fits_parameters(backend, config)
    if task is None and free and backend != "oted":
        problem, test = _pose_replay(episodes, config)
    else:
        problem, test = pose_episodes(episodes, task, config, free)
    refuse_normalised(problem.log)
    refuse_idle_bounds(config, problem)
    return backend, problem, test


def other_task(episodes: Episodes, config: FitConfig) -> Task | None:
    """The data's task, unless it is one of the MuJoCo bodies, which a trial replay tells apart."""
    if config.env:
        task = typed_task(config.env)
        if episodes.has_images and not isinstance(task, GridTask):
            raise InputError(f"{episodes.origin.name} holds images, which {task.id} does not give.")
        return None if isinstance(task, MujocoTask) else task
    if episodes.has_images:
        return grid_task_of(episodes)
    stored = episodes.origin.env_id
    if not stored or is_known(stored) or not is_registered(stored):
        return None

    import gymnasium

    # A user's own id for a known body is still that body.
    stock = str(gymnasium.spec(stored).entry_point).startswith(("gymnasium.", "pybullet"))
    return open_task(stored) if stock or not matching_tasks(episodes) else None


def pose_episodes(
    episodes: Episodes, task: Task | None, config: FitConfig, free: bool = True
) -> tuple[Problem, Log]:
    """The problem, with no rough fit, and the test log. Without `free`, nothing is to be fitted."""
    options = {"init": config.init, "fix": config.fix, "bounds": config.bounds}
    model: Model
    if task is None:
        unfitted = replace(config, init={}, fix={}, bounds={})
        model, log, test = identify(episodes, config if free else unfitted)
        if not free:
            model = build_model(model.task, model.engine, threads=config.threads, **options)
    else:
        names = config.names(default_names(task)) if free else []
        engine = "current" if config.engine == "auto" else config.engine
        model = build_model(task, engine, params=names, **options)
        if free:
            model.require_free()
        whole = (
            audit_grid(episodes, task)
            if isinstance(task, GridTask)
            else audit_plain(episodes, task)
        )
        log, test = hold_out_test(whole, config, np.random.default_rng(config.seed))
    return _stepwise(model.restricted(config.allowed), log, config), test


def _pose_replay(episodes: Episodes, config: FitConfig) -> tuple[Problem, Log]:
    found = detect(episodes, config)
    problem = replace(
        _stepwise(found.model, found.log, config),
        candidates=[single_candidates(found.model)] if config.chooses_parameters else (),
        variants=found.variants,
        rough_fit=RoughFit(found.solution.values, float(np.median(found.errors)), found.is_exact),
    )
    return problem, found.test


def _stepwise(model: Model, log: Log, config: FitConfig) -> Problem:
    return Problem(model, log, config.seed, StepLoss(config.replay.horizon))
