"""What a dataset holds, and what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from calib.config import FitConfig
from calib.datasets.audit import Finding, audit_rows
from calib.datasets.episodes import Episodes
from calib.datasets.sources import Source, load_dataset
from calib.errors import InputError
from calib.problems import other_task, pose
from calib.replay.detection import detect


@dataclass(frozen=True)
class Inspection:
    episodes: Episodes
    environment: str  # in words
    findings: Sequence[Finding]


def inspect(dataset: Source | Sequence[Source], config: FitConfig) -> Inspection:
    """The audit that a fit runs. Data of no known environment get the checks that need none."""
    episodes = load_dataset(dataset, config.max_rows)
    if task := other_task(episodes, config):
        return Inspection(episodes, task.id, pose(episodes, task, config, False).training.findings)
    try:
        trial = detect(episodes, config)
    except InputError as error:
        if config.env:
            raise
        return Inspection(episodes, f"not found. {error}", audit_rows(episodes)[1])
    match = "replays exactly" if trial.is_exact else "the closest, but not exact"
    environment = f"{trial.world.task.id}, engine {trial.world.engine} ({match})"
    return Inspection(episodes, environment, trial.training.findings)
