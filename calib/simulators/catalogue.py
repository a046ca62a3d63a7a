"""From an environment's id to its task and its world, whatever simulates it."""

import importlib.util
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from calib.errors import InputError
from calib.simulators.bodies import BODIES
from calib.simulators.grid.tasks import GRID_TASKS, GridTask, find_grid_task
from calib.simulators.interface import Task
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.task_ids import find_task, is_known
from calib.simulators.tasks import MujocoTask
from calib.simulators.world import World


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


def open_task(env_id: str, options: Mapping[str, Any] | None = None) -> Task:
    """The task for an id, which may come from a file: it never names a module to import."""
    if is_known(env_id):
        return find_task(env_id, options)
    if grid := find_grid_task(env_id):
        return grid

    import gymnasium  # slow to import, and a replay fit needs none of this

    from calib.simulators.black_box import task_of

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


def build_world(task: Task, engine: str = "current", **options: Any) -> World:
    """`World.build`, for the kind of simulator that runs the task."""
    if isinstance(task, MujocoTask):
        return MujocoWorld.build(task, engine, **options)
    if engine != "current":
        raise InputError(f"--engine chooses a MuJoCo release, which {task.id} cannot take.")

    from calib.simulators.black_box import BlackBoxWorld
    from calib.simulators.grid.world import GridWorld

    return (GridWorld if isinstance(task, GridTask) else BlackBoxWorld).build(task, **options)
