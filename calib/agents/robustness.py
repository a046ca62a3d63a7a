"""Two baselines that need no data: ANE, and RARL in the space of actions.

ANE:  applied action = a + Normal(0, deviation^2)
RARL: applied action = a + adversary(s, a), where the adversary's reward is minus the agent's
"""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import AutoresetMode

from calib.agents.agent import Agent
from calib.agents.config import LearnConfig
from calib.agents.presets import PRESETS
from calib.envs.vector import BatchedEnv
from calib.simulators.corrections import CorrectionSimulator
from calib.simulators.transformed import TransformedSimulator

_ROUNDS_PER_ADVERSARY_ROUND = 2  # a heuristic: most of the time goes to the agent


def add_action_noise(env: BatchedEnv, share: float) -> None:
    """The action-noise envelope: Gaussian noise, whose deviation is a share of half the range."""
    deviation = share * env.task.action_bounds.radius
    env.simulator = TransformedSimulator(
        env.simulator, env.task, lambda _, actions: env.np_random.normal(actions, deviation)
    )


def make_adversary(
    agent: Agent, make_env: Callable[[int], BatchedEnv], config: LearnConfig
) -> Agent:
    """A learner that adds a bounded disturbance to the agent's actions, and gains what it loses."""
    preset, task = PRESETS["ppo"], agent.env.task
    own, bound = make_env(preset.simulations), config.adversary * task.action_bounds.radius
    disturbed = CorrectionSimulator(
        own.simulator, task, agent.export(), lambda m: -m.step.rewards, bound
    )
    env = BatchedEnv(disturbed, disturbed.task, own.distribution, AutoresetMode.SAME_STEP)
    preset = preset.with_noise(np.log(bound.max() / 2))
    agent.env.simulator = TransformedSimulator(agent.env.simulator, task, lambda _, a: a)
    return Agent(env, preset, (config.seed + 1) % 2**32, config.device)


def alternate(agent: Agent, progress: float) -> None:
    """After a round of the agent's, give each side the other's latest policy."""
    adversary, disturbed = agent.adversary, agent.env.simulator
    assert adversary and isinstance(disturbed, TransformedSimulator)
    assert isinstance(adversary.env.simulator, CorrectionSimulator)
    if agent.steps >= _ROUNDS_PER_ADVERSARY_ROUND * adversary.steps:
        adversary.env.simulator.policy = agent.export()
        adversary.train_round(progress)
    disturbance, rng = adversary.export(), agent.env.np_random
    disturbed.grounding.transform = lambda seen, actions: (
        actions + disturbance(np.hstack([seen, actions]), rng)
    )
