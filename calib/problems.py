"""From a dataset and settings to the problem that a backend is given, and to that backend."""

from dataclasses import replace

import numpy as np

from calib.config import FitConfig
from calib.datasets.audit import audit_plain
from calib.datasets.episodes import Episodes
from calib.datasets.grids import audit_grid, grid_task_of
from calib.datasets.problem import Problem
from calib.datasets.windows import split
from calib.errors import InputError
from calib.replay.candidates import matching_tasks
from calib.replay.detection import identify
from calib.simulators.catalogue import build_world, is_registered, open_task, typed_task
from calib.simulators.grid.tasks import GridTask
from calib.simulators.interface import Task
from calib.simulators.task_ids import is_known
from calib.simulators.tasks import MujocoTask

GROUNDINGS = ("garat", "gat")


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


def choose_backend(episodes: Episodes | None, task: Task | None, config: FitConfig) -> str:
    backend = config.backend
    if isinstance(task, GridTask):
        if backend not in ("auto", "oted"):
            cause = (
                "starts from logged states, and a MiniGrid view shows only part of a random level"
                if backend == "replay"
                else "corrects continuous actions, and MiniGrid has discrete actions"
            )
            raise InputError(
                f"--backend {backend} {cause}. Use --backend oted, which fits the level generator."
            )
        return "oted"
    if config.allowed:
        if backend not in ("auto", "oted"):
            raise InputError("--allowed needs --backend oted, which gives a weight to each value.")
        backend = "oted"
    if backend in GROUNDINGS and episodes and episodes.has_discrete_actions:
        raise InputError(
            f"{episodes.origin.name} has discrete actions. --backend {backend} adds a correction "
            "to each action, so it needs continuous ones."
        )
    if task is None:
        return "replay" if backend == "auto" else backend
    settable = bool(default_names(task))
    if backend == "replay" or (backend == "oted" and not settable):
        need = "set the simulator's state" if backend == "replay" else "set parameters"
        raise InputError(
            f"--backend {backend} must {need}, which {task.id} does not offer. Use --backend "
            "garat, or declare parameters with calib.register_parameters and use --backend oted."
        )
    return backend if backend != "auto" else "oted" if settable else "garat"


def default_names(task: Task) -> list[str]:
    if isinstance(task, GridTask):
        return [parameter.name for parameter in task.parameters]

    from calib.simulators.black_box import declared_parameters

    return [parameter.name for parameter in declared_parameters(task.id)]


def pose(episodes: Episodes, task: Task | None, config: FitConfig, free: bool = True) -> Problem:
    """The problem, with no fitted values. Without `free`, it has no parameter to fit."""
    options = {"init": config.init, "fix": config.fix, "bounds": config.bounds}
    if task is None:
        problem = identify(
            episodes, config if free else replace(config, init={}, fix={}, bounds={})
        )
        if free:
            return replace(problem, world=problem.world.restricted(config.allowed))
        task, engine = problem.world.task, problem.world.engine
        return replace(problem, world=build_world(task, engine, threads=config.threads, **options))
    names = config.names(default_names(task)) if free else []
    engine = "current" if config.engine == "auto" else config.engine
    world = build_world(task, engine, params=names, **options)
    if free:
        world.require_free()
    data = audit_grid(episodes, task) if isinstance(task, GridTask) else audit_plain(episodes, task)
    return Problem(
        world.restricted(config.allowed), *split(data, np.random.default_rng(config.seed))
    )
