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
from calib.estimates import Fit
from calib.figures import Figure
from calib.options import from_options
from calib.problems import GROUNDINGS, choose_backend, other_task, pose
from calib.replay.backend import fit_replay
from calib.replay.detection import detect
from calib.simulators.mujoco_world import MujocoWorld
from calib.trajectories import trajectory_charts
from calib.validation import nominal


def fit(
    dataset: Source | Sequence[Source], out: runs.Run | None = None, **options: Any
) -> Calibration:
    """Calibrate a simulator to a dataset, and write a run folder if `out` is given.

    `dataset` is anything that `load_dataset` reads. The options are FitConfig's fields, which
    are also the flags of `calib fit`.
    """
    config = from_options(FitConfig, options)
    settings = run_settings(dataset, config)
    folder = None if out is None else Path(out)
    if folder:
        runs.check_folder(folder, settings)
    episodes = load_dataset(dataset, config.max_rows)
    task = other_task(episodes, config)
    backend = choose_backend(episodes, task, config)
    grounds = backend in GROUNDINGS
    # A grounding fits parameters first only if it is asked to.
    fits_parameters = not grounds or bool(config.params)
    result: Fit | None = None
    problem: Problem
    if task is None and fits_parameters and backend != "oted":
        problem, result = fit_replay(detect(episodes, config), config)
    else:
        problem = pose(episodes, task, config, fits_parameters)
    if grounds or result is None:
        from calib.policies.behaviour import given_policy  # PyTorch takes seconds to import

        policy = given_policy(problem, config.policy)
        if folder:
            runs.begin(folder, settings)
        if fits_parameters and result is None:
            from calib.designers.backend import fit_oted

            result = fit_oted(problem, policy, config, folder)
        if grounds:
            from calib.grounding.backend import fit_grounding

            result = fit_grounding(backend, problem, result, policy, config)
    assert result
    calibration = _conclude(backend, problem, result)
    if folder:
        runs.begin(folder, settings)
        runs.finish(folder, calibration, [*_motion(problem, result), *result.figures])
    return calibration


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
    values = {name: e.value for name, e in result.parameters.items()} | dict(world.fixed)
    return Calibration(
        backend=backend,
        env=world.task.id,
        env_options=dict(world.task.options),
        engine=world.engine,
        verdict=verdict,
        reason=reason,
        parameters=result.parameters,
        start=dict(zip(world.names, world.start, strict=True)),
        fixed=dict(world.fixed),
        bounds={p.name: [p.low, p.high] for p in world.free},
        covariance=result.covariance.tolist(),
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
        model_xml=world.export(values),
        simulator=world.kind,
        weights=result.weights,
        transformer=result.transformer,
    )
