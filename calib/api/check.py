"""`calib check`: score a finished run on other logs. Nothing is fitted, and nothing is written."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from calib.core.errors import InputError
from calib.datasets.log import Finding
from calib.datasets.sources import Source
from calib.estimation.assessment import Validation, Verdict, judge
from calib.estimation.evaluators.replay import ReplayEvaluator
from calib.problems.idle_options import refuse_idle_reading
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load, stored_config
from calib.runs.rereading import Replay, reread

_ADVICE = "If the run's own test error was lower, the system has changed: fit it to this log."
_BEST_FIRST = get_args(Verdict.__value__)


@dataclass(frozen=True)
class LogCheck:
    name: str
    verdict: Verdict
    reason: str
    validation: Validation
    findings: list[Finding]


@dataclass(frozen=True)
class Check:
    verdict: Verdict  # the worst log's, so that sound logs cannot hide one that has changed
    reason: str
    validation: Validation  # on all the logs
    run_verdict: Verdict
    run_validation: Validation  # on the run's own test data
    logs: list[LogCheck]


def check(
    run: Run | Calibration,
    logs: Source | Sequence[Source],
    threads: int = 0,
    conditions: str | os.PathLike[str] | None = None,
) -> Check:
    """How well a calibration replays logs that it was not fitted to.

    Each log is read as the fit read its own, and is scored by itself. `conditions` takes the
    place of a robot fit's own table.
    """
    sources: list[Any] = list(logs) if isinstance(logs, list | tuple) else [logs]
    if not sources:
        raise InputError("No log was given. Name one or more after the run's folder.")
    calibration = load(run)
    folder = None if isinstance(run, Calibration) else Path(run).expanduser()
    config = replace(stored_config(calibration, folder), threads=threads)
    if conditions:
        config = replace(config, conditions=str(conditions))
        refuse_idle_reading(config)
    searched = tuple(calibration.parameters) if calibration.backend == "oted" else ()
    checks = [
        _score(log, reread(calibration, config, folder, log), config.seed, searched)
        for log in sources
    ]
    worst = max(checks, key=lambda c: (_BEST_FIRST.index(c.verdict), c.validation.calibrated_error))
    differ = any(other.verdict != worst.verdict for other in checks)
    return Check(
        verdict=worst.verdict,
        reason=f"{worst.name}: {worst.reason}" if differ else worst.reason,
        validation=_pooled([each.validation for each in checks]),
        run_verdict=calibration.verdict,
        run_validation=calibration.validation,
        logs=checks,
    )


def _score(source: Source, replay: Replay, seed: int, searched: tuple[str, ...]) -> LogCheck:
    nominal, calibrated, log, loss = replay
    evidence = ReplayEvaluator(loss, seed, searched=searched).measure(nominal, calibrated, log)
    verdict, reason = judge(evidence, _ADVICE)
    # A path is kept as it was given, since logs in several folders may share a file name.
    name = str(source) if isinstance(source, str | os.PathLike) else log.episodes.origin.name
    return LogCheck(name, verdict, reason, evidence.validation, list(log.findings))


def _pooled(parts: list[Validation]) -> Validation:
    """The root mean square over the scored transitions."""
    total = sum(part.transitions for part in parts)

    def pool(error: str) -> float:
        return math.sqrt(sum(getattr(p, error) ** 2 * p.transitions for p in parts) / total)

    return Validation(pool("nominal_error"), pool("calibrated_error"), total, parts[0].unit)
