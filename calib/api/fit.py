"""A whole fit: pose the problem, run a backend, assess its fit on the test data, save."""

import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from calib.api.backends import make_backend
from calib.core.jobs.pool import Pool
from calib.core.options import from_options
from calib.datasets.log import UNDECIDED, Log
from calib.datasets.sources import Source
from calib.estimation.assessment import Evidence, judge
from calib.estimation.fit import Fit
from calib.estimation.plausibility import implausible_centres
from calib.estimation.problem import Problem
from calib.estimation.randomisation import draw_covariance
from calib.policies.transformer import ActionTransformer
from calib.problems.backends import GROUNDINGS
from calib.problems.config import FitConfig
from calib.problems.posing import pose
from calib.runs.calibration import Calibration, DataSummary
from calib.runs.export import check_export
from calib.runs.folder import Run, begin, check_folder, finish
from calib.runs.report.trajectories import trajectory_charts


def fit(
    dataset: Source | Sequence[Source],
    out: Run | None = None,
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
        check_folder(folder, settings)
    name, problem, test = pose(dataset, config, pool)
    backend = make_backend(name, problem, config, folder, pool)
    if folder and name != "replay":  # it writes checkpoints as it goes
        begin(folder, settings)
    result = backend(problem)

    measure = partial(
        (result.evaluator or problem.evaluator).measure, problem.model.nominal, log=test
    )
    evidence = measure(result.model)
    calibration = _calibration(name, problem, result, test, evidence)
    if name in GROUNDINGS:
        ungrounded = measure(replace(result.model, transformer=None))
        calibration.details["ungrounded_error"] = ungrounded.validation.calibrated_error
    if calibration.files and calibration.model_xml:
        calibration.details["export_difference"] = check_export(
            result.model, calibration.model_xml, test
        )
    if folder:
        begin(folder, settings)
        motion = trajectory_charts(problem.model.nominal, result.model, evidence.smoothed or test)
        finish(folder, calibration, [*motion, *result.figures])
    return calibration


def run_settings(dataset: Source | Sequence[Source], config: FitConfig) -> dict[str, Any]:
    """The content of config.yaml. Data given as arrays cannot be named in it."""
    sources = dataset if isinstance(dataset, list | tuple) else [dataset]
    paths = [Path(s).expanduser() for s in sources if isinstance(s, str | os.PathLike)]
    names = [str(path.resolve()) if path.exists() else path.as_posix() for path in paths]
    return {"dataset": names, **asdict(config)}


def _calibration(
    backend: str, problem: Problem, result: Fit, test: Log, evidence: Evidence
) -> Calibration:
    model, log, origin = result.model, problem.log, problem.log.episodes.origin
    suspicions = [f"The audit suspects the log: {f}" for f in log.findings if f.check == UNDECIDED]
    advice = next(iter(suspicions), result.advice)
    verdict, reason = judge(evidence, advice, implausible_centres(problem.model, model))
    narrowed = draw_covariance(result, problem, verdict == "good")
    usable = int(log.settable.sum() + test.settable.sum())
    # Tied parameters are listed one by one, each with the estimate of its group.
    groups = {name: index for index, p in enumerate(model.free) for name in p.members}
    estimates, order = list(result.parameters.values()), list(groups.values())
    if verdict != "good" or model.transformer:
        estimates = [estimate.as_effective() for estimate in estimates]
    starts = problem.model.values  # an added parameter was at the model's own value
    return Calibration(
        backend=backend,
        env=model.task.id,
        env_options=dict(model.task.options),
        engine=model.engine,
        verdict=verdict,
        reason=reason,
        parameters={name: estimates[index] for name, index in groups.items()},
        start={name: starts.get(name, model.free[index].nominal) for name, index in groups.items()},
        fixed=dict(model.fixed),
        bounds={name: [p.low, p.high] for p in model.free for name in p.members},
        covariance=result.covariance[order][:, order].tolist(),
        draw_covariance=None if narrowed is None else narrowed[order][:, order].tolist(),
        validation=evidence.validation,
        data=DataSummary(
            name=origin.name,
            format=origin.format,
            rows_stored=origin.stored_rows,
            rows_read=log.rows_read,
            rows_left_out=log.rows_read - usable,
            findings=list(log.findings),
            conventions=dict(log.conventions),
        ),
        details=dict(result.details),
        model_xml=model.export(),
        simulator=model.kind,
        files=model.task.files,
        weights=result.weights,
        tied={p.name: list(p.tied) for p in model.free if p.tied},
        transformer=cast(ActionTransformer | None, model.transformer),
    )
