"""Each backend as a function from a Problem to a Fit."""

from functools import partial
from pathlib import Path

from calib.core.jobs.pool import Pool
from calib.estimation.fit import Backend, Fit
from calib.estimation.problem import Problem
from calib.models.mujoco.model import MujocoModel
from calib.problems.config import FitConfig
from calib.replay.backend import fit_replay


def make_backend(
    name: str, problem: Problem, config: FitConfig, folder: Path | None, pool: Pool
) -> Backend:
    """The learned backends keep their checkpoints in the folder."""
    replay: Backend = partial(fit_replay, settings=config.replay)
    if name == "replay":
        return replay

    # PyTorch takes seconds to import.
    from calib.designers.backend import fit_oted
    from calib.grounding.backend import fit_grounding
    from calib.learning.batches import Transitions
    from calib.learning.trainer import claim_checkpoints
    from calib.policies.behaviour import known_behaviour

    task = problem.model.task
    behaviour = known_behaviour(problem.log, task, config.policy)

    def learned(problem: Problem) -> Fit:
        if folder:
            data = Transitions.of(problem.log.episodes, task.observed_state_size)
            weights = behaviour.policy.to_arrays().values() if behaviour else ()
            claim_checkpoints(folder, [*(column.numpy() for column in data), *weights])
        oted = partial(
            fit_oted, settings=config.oted, behaviour=behaviour, folder=folder, pool=pool
        )
        if name == "oted":
            return oted(problem)
        physical = replay if isinstance(problem.model, MujocoModel) else oted
        settings = config.garat if name == "garat" else config.gat
        first = physical(problem) if problem.model.free else None
        return fit_grounding(
            problem, settings, behaviour, config.oted.behaviour_updates, folder, pool.device, first
        )

    return learned
