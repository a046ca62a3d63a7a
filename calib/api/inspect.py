"""What a dataset holds, and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calib.core.errors import InputError
from calib.datasets.audit import audit_rows, with_resets
from calib.datasets.episodes import Episodes
from calib.datasets.log import Finding
from calib.datasets.sources import Source, are_logs, load_dataset, require_logs
from calib.problems.config import FitConfig
from calib.problems.detection import detect
from calib.problems.idle_options import refuse_idle_reading
from calib.problems.posing import other_task, pose_episodes


@dataclass(frozen=True)
class Inspection:
    facts: Sequence[tuple[str, str]]
    findings: Sequence[Finding]


def inspect(dataset: Source | Sequence[Source], config: FitConfig) -> Inspection:
    """The audit that a fit runs. Data of no known environment get the checks that need none."""
    refuse_idle_reading(config, are_logs(dataset))
    if config.model or are_logs(dataset):
        from calib.problems.robot_inspection import inspect_logs  # PyArrow is slow to import

        require_logs(dataset)
        return Inspection(*inspect_logs(dataset, config))
    episodes = load_dataset(dataset, config.max_rows)
    if task := other_task(episodes, config):
        return _inspection(
            episodes, task.id, pose_episodes(episodes, task, config, False)[0].log.findings
        )
    try:
        trial = detect(episodes, config)
    except InputError as error:
        if config.env:
            raise
        return _inspection(episodes, f"not found. {error}", audit_rows(episodes)[1])
    match = "replays exactly" if trial.is_exact else "the closest, but not exact"
    environment = f"{trial.model.task.id}, engine {trial.model.engine} ({match})"
    return _inspection(with_resets(episodes, trial.model.task), environment, trial.log.findings)


def _inspection(episodes: Episodes, environment: str, findings: Sequence[Finding]) -> Inspection:
    origin, lengths = episodes.origin, episodes.lengths
    sample = "; a sample, see --max_rows" if origin.sampled else ""
    lines = [
        ("Data", f"{origin.name} ({origin.format})"),
        ("Rows", f"{len(episodes):,} transitions read from {origin.stored_rows:,} rows{sample}"),
        ("Columns", episodes.widths),
        (
            "Episodes",
            f"{len(lengths):,} of {lengths.min():,} to {lengths.max():,} steps, "
            f"{episodes.terminals.sum() + episodes.dropped_terminals:,} ending in a termination",
        ),
    ]
    if episodes.rewards is not None:
        lines.append(("Mean return", f"{np.nansum(episodes.rewards) / len(lengths):,.1f}"))
    lines.append(("Infos", "none" if episodes.logged_states is None else "qpos and qvel"))
    lines.append(("Stored policy", "yes" if origin.policy_file else "no"))
    return Inspection([*lines, ("Environment", environment)], findings)
