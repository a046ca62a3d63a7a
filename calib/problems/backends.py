"""Which backend suits the data and the settings."""

import numpy as np

from calib.core.errors import InputError
from calib.datasets.episodes import Episodes
from calib.datasets.log import Log, split, split_evenly
from calib.models.grid.tasks import GridTask
from calib.models.task import Task
from calib.problems.config import BackendName, FitConfig

GROUNDINGS = ("garat", "gat")
_BLACK_BOX_BACKENDS = (
    "Use --backend garat, or declare parameters with "
    "calib.register_parameters and use --backend oted."
)


def choose_backend(episodes: Episodes | None, task: Task | None, config: FitConfig) -> BackendName:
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
    if backend == "replay":
        raise InputError(
            "--backend replay must set the simulator's state. calib can do that only for its "
            f"built-in bodies and for --model, and runs {task.id} through reset and step. "
            f"{_BLACK_BOX_BACKENDS} To replay a MuJoCo model, save the positions, velocities and "
            "actions as CSV, and give its MJCF with --model."
        )
    if backend == "oted" and not settable:
        raise InputError(
            f"--backend oted must set parameters, and none are declared for {task.id}. "
            + _BLACK_BOX_BACKENDS
        )
    return backend if backend != "auto" else "oted" if settable else "garat"


def hold_out_test(log: Log, config: FitConfig, rng: np.random.Generator) -> tuple[Log, Log]:
    """Parameters are judged on whole episodes, whether or not a grounding follows."""
    return (split if fits_parameters(config.backend, config) else split_evenly)(log, rng)


def default_names(task: Task) -> list[str]:
    if isinstance(task, GridTask):
        return [parameter.name for parameter in task.parameters]

    from calib.models.black_box import declared_parameters

    return [parameter.name for parameter in declared_parameters(task.id)]


def fits_parameters(backend: str, config: FitConfig) -> bool:
    """A grounding fits parameters first only if it is asked to."""
    return backend not in GROUNDINGS or bool(config.params)
