"""OTED's searches: independent runs that differ only in their seed."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from calib.core.files import reading, write_text
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool
from calib.designers.behaviour import real_transitions, rollouts_and_data
from calib.designers.config import OtedConfig
from calib.designers.search import Oted
from calib.designers.selection import SearchResult
from calib.estimation.problem import Problem
from calib.learning.batches import RandomBatches
from calib.learning.devices import torch_settings
from calib.learning.trainer import CHECKPOINTS, LOGS, Stage
from calib.policies.stored import StoredPolicy


def run_searches(
    problem: Problem,
    policy: StoredPolicy | None,
    settings: OtedConfig,
    folder: Path | None,
    pool: Pool,
) -> list[SearchResult]:
    """In the order of their seeds. Those that the folder holds are not repeated."""
    stages = [
        Stage(f"search-{number}", (problem.seed, number + 1), folder, pool.device)
        for number in range(1, settings.seeds + 1)
    ]
    found = {stage.name: _finished(stage) for stage in stages}
    jobs = [
        Job(
            stage.name,
            partial(_search, problem, policy, settings, stage),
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
    policy: StoredPolicy | None,
    settings: OtedConfig,
    stage: Stage,
    folder: Path | None,
    threads: int,
) -> SearchResult:
    stage = replace(stage, folder=folder)
    problem = replace(problem, model=replace(problem.model, threads=threads))
    # PyTorch's rounding can depend on its threads, and the physics' does not.
    with torch_settings(stage.device, threads=1):
        rollouts, data = rollouts_and_data(problem, policy, settings)
        if settings.search.truncate_data and rollouts.states is None:
            data = real_transitions(_truncated(problem, settings.search.episode_length))
        stage.seed_torch()
        search = Oted(data, rollouts, settings.search)
        batches = RandomBatches(data, settings.batch_size, settings.updates)
        stage.train(search, batches, settings.rounds)
        candidate = SearchResult.of(search)
    if path := _result_file(stage):
        write_text(path, json.dumps(candidate.to_dict()))
    return candidate


def _truncated(problem: Problem, length: int) -> Problem:
    """With only the first steps of each episode."""
    log = problem.log
    return replace(problem, log=log.keep(log.episodes.ages < length))


def _finished(stage: Stage) -> SearchResult | None:
    path = _result_file(stage)
    if not (path and path.exists()):
        return None
    with reading(path, "Delete it to repeat that stage."):
        return SearchResult.from_dict(json.loads(path.read_bytes()))


def _result_file(stage: Stage) -> Path | None:
    return stage.folder and stage.folder / CHECKPOINTS / f"{stage.name}.json"
