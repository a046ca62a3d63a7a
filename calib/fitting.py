"""A whole fit: read, audit, find the simulator, run a backend, validate, save."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from calib import runs
from calib.calibration import Calibration, DataSummary
from calib.config import FitConfig
from calib.datasets.problem import Problem
from calib.datasets.sources import Source, load_dataset
from calib.datasets.velocities import with_velocities
from calib.estimates import Fit
from calib.figures import Figure
from calib.jobs.pool import Pool
from calib.options import from_options
from calib.problems import GROUNDINGS, choose_backend, other_task, pose
from calib.replay.backend import fit_replay
from calib.replay.detection import detect
from calib.robots.export import check_export
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.robot import RobotTask
from calib.simulators.task_ids import find_task
from calib.trajectories import trajectory_charts
from calib.validation import nominal


def fit(
    dataset: Source | Sequence[Source],
    out: runs.Run | None = None,
    *,
    workers: int = 1,
    cluster: str | None = None,
    **options: Any,
) -> Calibration:
    """Calibrate a simulator to a dataset, and write a run folder if `out` is given.

    `dataset` is anything that `load_dataset` reads. The options are FitConfig's fields, which
    are also the flags of `calib fit`. OTED's searches run in `workers` processes, or on the Ray
    cluster at the address `cluster`.
    """
    config = from_options(FitConfig, options)
    pool = Pool(workers, cluster, config.threads, config.device)
    settings = run_settings(dataset, config)
    folder = None if out is None else Path(out)
    if folder:
        runs.check_folder(folder, settings)
    backend, problem, result = _begin(dataset, config)
    grounds = backend in GROUNDINGS
    if grounds or result is None:
        from calib.policies.behaviour import given_policy  # PyTorch takes seconds to import

        policy = given_policy(problem, config.policy)
        if folder:
            runs.begin(folder, settings)
        if problem.world.free and result is None:
            from calib.designers.backend import fit_oted

            result = fit_oted(problem, policy, config, folder, pool)
        if grounds:
            from calib.grounding.backend import fit_grounding

            result = fit_grounding(backend, problem, result, policy, config)
    assert result
    calibration = _conclude(backend, problem, result)
    if calibration.robot:
        calibration.details["export_difference"] = check_export(calibration, problem)
    if folder:
        runs.begin(folder, settings)
        runs.finish(folder, calibration, [*_motion(problem, result), *result.figures])
    return calibration


def _begin(
    dataset: Source | Sequence[Source], config: FitConfig
) -> tuple[str, Problem, Fit | None]:
    """The backend and its problem, and the replay fit if one is wanted, which needs no folder."""
    if config.model:
        from calib.replay.hardware import fit_hardware
        from calib.robots.problem import pose_robot  # PyArrow is slow to import

        backend = choose_backend(None, None, config)
        problem = pose_robot(dataset, config, _fits_parameters(backend, config))
        if problem.world.free and backend != "oted":
            return backend, *fit_hardware(problem, config)
        return backend, problem, None
    episodes = load_dataset(dataset, config.max_rows)
    task = other_task(episodes, config)
    backend = choose_backend(episodes, task, config)
    if task is None and config.env and backend == "replay":
        episodes = with_velocities(episodes, find_task(config.env))
    free = _fits_parameters(backend, config)
    if task is None and free and backend != "oted":
        return backend, *fit_replay(detect(episodes, config), config)
    return backend, pose(episodes, task, config, free), None


def _fits_parameters(backend: str, config: FitConfig) -> bool:
    """A grounding fits parameters first only if it is asked to."""
    return backend not in GROUNDINGS or bool(config.params)


def run_settings(dataset: Source | Sequence[Source], config: FitConfig) -> dict[str, Any]:
    """The content of config.yaml. Data given as arrays cannot be named in it."""
    sources = dataset if isinstance(dataset, list | tuple) else [dataset]
    paths = [Path(s).expanduser() for s in sources if isinstance(s, str | os.PathLike)]
    names = [str(path.resolve()) if path.exists() else path.as_posix() for path in paths]
    return {"dataset": names, **asdict(config)}


def _motion(problem: Problem, result: Fit) -> list[Figure]:
    if not isinstance(world := problem.world, MujocoWorld):
        return []
    fitted = world.at(estimate.value for estimate in result.parameters.values())
    return trajectory_charts(
        nominal(world),
        replace(fitted, transformer=result.transformer),
        result.shown or problem.held_out,
    )


def _conclude(backend: str, problem: Problem, result: Fit) -> Calibration:
    world, data = problem.world, problem.training
    validation, verdict, reason = result.assessment
    usable = int(data.settable.sum() + problem.held_out.settable.sum())
    origin = data.episodes.origin
    # Tied parameters are listed one by one, each with the estimate of its group.
    groups = {name: index for index, p in enumerate(world.free) for name in p.members}
    estimates, order = list(result.parameters.values()), list(groups.values())
    return Calibration(
        backend=backend,
        env=world.task.id,
        env_options=dict(world.task.options),
        engine=world.engine,
        verdict=verdict,
        reason=reason,
        parameters={name: estimates[index] for name, index in groups.items()},
        start={name: world.start[index] for name, index in groups.items()},
        fixed=dict(world.fixed),
        bounds={name: [p.low, p.high] for p in world.free for name in p.members},
        covariance=result.covariance[order][:, order].tolist(),
        validation=validation,
        data=DataSummary(
            name=origin.name,
            format=origin.format,
            rows_stored=origin.stored_rows,
            rows_read=data.rows_read,
            rows_left_out=data.rows_read - usable,
            findings=list(data.findings),
        ),
        details=result.details,
        model_xml=world.export(world.at(estimate.value for estimate in estimates).values),
        simulator=world.kind,
        robot=world.task if isinstance(world.task, RobotTask) else None,
        weights=result.weights,
        transformer=result.transformer,
    )
