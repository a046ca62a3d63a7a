"""From an environment's id to its task and its Model, whatever simulates it."""

import importlib.util
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from calib.core.errors import InputError
from calib.models.distribution import ClippedGaussian
from calib.models.grid.model import GridModel
from calib.models.grid.tasks import GRID_TASKS, GridTask, find_grid_task
from calib.models.model import Model
from calib.models.mujoco.bodies import BODIES
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import find_task, is_known
from calib.models.robot.task import NOMINAL, RobotTask
from calib.models.task import Task


def import_environments(module: str) -> None:
    """Import a module that the user names, from the installed ones or the working folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(module.removesuffix(".py"))
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(
            f"The module {module!r} cannot be imported ({error}). Install it, or run the command "
            "from the folder that holds it."
        ) from error


def typed_task(env: str) -> Task:
    """The task for an id that the user typed. As in Gymnasium, `module:Id` imports the module."""
    module, _, env_id = env.strip().rpartition(":")
    if module:
        import_environments(module)
    return open_task(env_id)


def open_task(
    env_id: str, options: Mapping[str, Any] | None = None, files: Mapping[str, bytes] | None = None
) -> Task:
    """The task for an id, which may come from a file: it never names a module to import.

    `options` and `files` are those that the task had.
    """
    if files:
        assets = {name: content for name, content in files.items() if name != NOMINAL}
        return RobotTask.of(env_id, files[NOMINAL].decode(), assets, options or {})
    if is_known(env_id):
        return find_task(env_id, options)
    if grid := find_grid_task(env_id):
        return grid

    import gymnasium  # slow to import, and a replay fit needs none of this

    from calib.models.black_box import task_of

    if not is_registered(env_id):
        raise InputError(
            f"Unknown environment {env_id!r}. Use v4 or v5 of {', '.join(BODIES.values())}; "
            f"{', '.join(GRID_TASKS)}; or any registered Gymnasium id. "
            "For your own, give the module that registers it as "
            "--import MODULE; for PyBullet's, install sim-calib[bullet]."
        )
    try:
        env = gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {env_id}: {error}") from error
    with closing(env):
        return task_of(env, env_id)


def is_registered(env_id: str) -> bool:
    import gymnasium

    if "Bullet" in env_id and importlib.util.find_spec("pybullet_envs_gymnasium"):
        importlib.import_module("pybullet_envs_gymnasium")
    return ":" not in env_id and env_id in gymnasium.registry


def build_model(task: Task, engine: str = "current", **options: Any) -> Model:
    """`Model.build`, for the kind of simulator that runs the task."""
    if isinstance(task, MujocoTask):
        return MujocoModel.build(task, engine, **options)
    if engine != "current":
        raise InputError(f"--engine chooses a MuJoCo release, which {task.id} cannot take.")

    from calib.models.black_box import BlackBoxModel

    return (GridModel if isinstance(task, GridTask) else BlackBoxModel).build(task, **options)


def restore_model(
    task: Task,
    engine: str,
    model_xml: str | None,
    fixed: Mapping[str, float],
    distribution: ClippedGaussian | None,
) -> Model:
    """A calibrated model from what a run stores. The distribution's parameters are left free."""
    names = distribution.names if distribution else ()
    model = build_model(task, engine, params=names, fix=fixed, model_xml=model_xml)
    return model.at(distribution.mean) if distribution else model
