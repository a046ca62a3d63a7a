"""The tasks and engines that may have recorded a dataset, going by its labels and shapes."""

from collections.abc import Iterator

from calib.core.errors import InputError
from calib.datasets.episodes import Episodes
from calib.models.mujoco.bodies import TASKS
from calib.models.mujoco.engines import ENGINES, engine_of_release
from calib.models.mujoco.task import MujocoTask
from calib.models.mujoco.task_ids import find_task, is_known, parse_id, with_layout
from calib.problems.config import FitConfig

type Variant = tuple[MujocoTask, str]  # with an engine


def claimed_task(episodes: Episodes, env: str | None) -> MujocoTask | None:
    """The task that the user names, or else the metadata, if it is a known one."""
    origin = episodes.origin
    # A custom id may still be a known body.
    stored = find_task(str(origin.env_id)) if is_known(origin.env_id) else None
    if env:
        task = find_task(env)
        if task == stored:
            task = find_task(env, origin.env_options, strict=False)
    elif stored:
        task = find_task(stored.id, origin.env_options)
    else:
        return None
    laid_out = _laid_out(task, episodes)
    if not laid_out:
        raise shape_error(episodes, task)
    return laid_out


def _laid_out(task: MujocoTask, episodes: Episodes) -> MujocoTask | None:
    return with_layout(task, episodes.observations, episodes.actions.shape[1])


def matching_tasks(episodes: Episodes) -> list[MujocoTask]:
    return [task for stock in TASKS.values() if (task := _laid_out(stock, episodes))]


def shape_error(episodes: Episodes, task: MujocoTask | None) -> InputError:
    found = f"{episodes.origin.name} has {episodes.widths}"
    if task:
        found += f", but {task.id} has {task.observation_size} and {task.action_size}"
    if matches := matching_tasks(episodes):
        ids = " or ".join(match.id for match in matches)
        return InputError(f"{found}. The shapes suit {ids}; name one with --env.")
    shapes = {f"{t.body} {t.observation_size}/{t.action_size}": None for t in TASKS.values()}
    return InputError(
        f"{found}. No supported environment has these shapes; give data from one of "
        f"{', '.join(shapes)}, or name any registered Gymnasium environment with --env."
    )


def tasks_by_body(
    episodes: Episodes, claim: MujocoTask | None, hint: str | None
) -> list[list[MujocoTask]]:
    bodies: dict[str, list[MujocoTask]] = {}
    for task in matching_tasks(episodes):
        bodies.setdefault(task.body, []).append(task)
    if claim:
        bodies[claim.body] = [claim]
    likely = hint and parse_id(hint)[0]
    return sorted(bodies.values(), key=lambda tasks: tasks[0].body != likely)


def variants_of(
    tasks: list[MujocoTask], episodes: Episodes, hint: str | None, config: FitConfig
) -> Iterator[Variant]:
    """Each version of one body on each engine, likeliest first."""
    version = parse_id(hint)[1] if hint and "-v" in hint.lower() else None
    release = episodes.origin.mujoco_release
    likely = engine_of_release(release) if release else "2.0" if version in (2, 3) else "current"
    engines = sorted(ENGINES, key=lambda engine: engine != likely)
    for engine in engines if config.engine == "auto" else [config.engine]:
        wanted = max(version, 4) if version else 4 if engine == "2.0" else 5
        for task in sorted(tasks, key=lambda task: task.version != wanted):
            yield task, engine
