"""Scoring a design on held-out data, by whatever means the simulator allows."""

import numpy as np
import torch

from calib.datasets.problem import Problem
from calib.designers.level_checks import assess_levels
from calib.designers.rollouts import Rollouts
from calib.learning.batches import Transitions
from calib.policies.stand_in import StandIn
from calib.simulators.mujoco_world import MujocoWorld
from calib.validation import Assessment, assess

_STEPS = 40_000


def assess_design(
    problem: Problem, rollouts: Rollouts, design: np.ndarray, seed: int
) -> Assessment:
    world, held_out = problem.world, problem.held_out.episodes
    if isinstance(world, MujocoWorld):
        return assess(world, rollouts.space.values(design), problem.held_out, seed)

    torch.manual_seed(seed)

    def simulate(at: np.ndarray) -> Transitions:
        designs = torch.tensor(at)[None]
        return rollouts.run(lambda size: designs.expand(size, -1), _STEPS, _STEPS)[0]

    if world.task.action_choices:
        return assess_levels(problem, simulate(rollouts.start), simulate(design))
    real = Transitions.of(problem.training.episodes)
    before, after = (StandIn.learn(simulate(at), real) for at in (rollouts.start, design))
    nominal, calibrated = (model.error(held_out, held_out.actions) for model in (before, after))
    return after.assess(nominal, calibrated, len(held_out))
