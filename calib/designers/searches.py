"""OTED's searches: independent runs that differ only in their seed."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from calib.config import FitConfig
from calib.datasets.problem import Problem
from calib.designers.behaviour import make_rollouts, real_transitions
from calib.designers.search import Oted
from calib.designers.selection import Candidate
from calib.files import reading, write_text
from calib.jobs.job import Job
from calib.jobs.pool import Pool
from calib.learning.batches import RandomBatches
from calib.learning.devices import torch_settings
from calib.learning.trainer import CHECKPOINTS, LOGS, Stage
from calib.policies.stored import StoredPolicy


def run_searches(
    problem: Problem, policy: StoredPolicy, config: FitConfig, folder: Path | None, pool: Pool
) -> list[Candidate]:
    """In the order of their seeds. Those that the folder holds are not repeated."""
    stages = [
        Stage(f"search-{number}", (config.seed, number + 1), folder, config.device)
        for number in range(1, config.oted.seeds + 1)
    ]
    found = {stage.name: _finished(stage) for stage in stages}
    jobs = [
        Job(
            stage.name,
            partial(_search, problem, policy, config, stage),
            folder,
            files=(f"{CHECKPOINTS}/{stage.name}.*", f"{LOGS}/{stage.name}/*/*"),
        )
        for stage in stages
        if not found[stage.name]
    ]
    found |= {job.name: candidate for job, candidate in pool.run(jobs)}
    return [candidate for candidate in found.values() if candidate]


def _search(
    problem: Problem,
    policy: StoredPolicy,
    config: FitConfig,
    stage: Stage,
    folder: Path | None,
    threads: int,
) -> Candidate:
    stage, settings = replace(stage, folder=folder), config.oted
    problem = replace(problem, world=replace(problem.world, threads=threads))
    # PyTorch's rounding can depend on its threads, and the physics' does not.
    with torch_settings(config.device, threads=1):
        rollouts = make_rollouts(problem, policy, settings.starts == "reset")
        data = rollouts.comparable(real_transitions(problem))
        stage.seed_torch()
        search = Oted(data, rollouts, settings.search)
        batches = RandomBatches(data, settings.batch_size, settings.updates)
        stage.train(search, batches, settings.rounds)
        candidate = Candidate.of(search)
    if path := _result_file(stage):
        write_text(path, json.dumps(candidate.to_dict()))
    return candidate


def _finished(stage: Stage) -> Candidate | None:
    path = _result_file(stage)
    if not (path and path.exists()):
        return None
    with reading(path, "Delete it to repeat that stage."):
        return Candidate.from_dict(json.loads(path.read_bytes()))


def _result_file(stage: Stage) -> Path | None:
    return stage.folder and stage.folder / CHECKPOINTS / f"{stage.name}.json"
