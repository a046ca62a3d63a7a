"""Two baselines that need no data: ANE, and RARL in the space of actions."""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import AutoresetMode

from calib.agents.agent import Agent
from calib.agents.config import LearnConfig
from calib.agents.presets import PRESETS
from calib.envs.vector import BatchedEnv
from calib.simulators.corrections import CorrectionSimulator
from calib.simulators.transformed import TransformedSimulator

_ROUNDS_FOR_EACH_OF_THE_ADVERSARYS = 2


def add_action_noise(env: BatchedEnv, share: float) -> None:
    """The action-noise envelope: Gaussian noise, whose deviation is a share of half the range."""
    deviation = share * env.task.action_bounds.radius
    env.simulator = TransformedSimulator(
        env.simulator, env.task, lambda _, actions: env.np_random.normal(actions, deviation)
    )


def make_adversary(
    agent: Agent, make_env: Callable[[int], BatchedEnv], config: LearnConfig
) -> Agent:
    """A learner that adds a bounded push to the agent's actions, and gains what it loses."""
    preset, task = PRESETS["ppo"], agent.env.task
    own, push = make_env(preset.simulations), config.adversary * task.action_bounds.radius
    pushed = CorrectionSimulator(
        own.simulator, task, agent.export(), lambda m: -m.step.rewards, push
    )
    env = BatchedEnv(pushed, pushed.task, own.distribution, AutoresetMode.SAME_STEP)
    preset = preset.with_noise(np.log(push.max() / 2))
    agent.env.simulator = TransformedSimulator(agent.env.simulator, task, lambda _, a: a)
    return Agent(env, preset, (config.seed + 1) % 2**32, config.device)


def alternate(agent: Agent, progress: float) -> None:
    """After a round of the agent's, give each side the other's latest policy."""
    adversary, pushed = agent.adversary, agent.env.simulator
    assert adversary and isinstance(pushed, TransformedSimulator)
    assert isinstance(adversary.env.simulator, CorrectionSimulator)
    if agent.steps >= _ROUNDS_FOR_EACH_OF_THE_ADVERSARYS * adversary.steps:
        adversary.env.simulator.policy = agent.export()
        adversary.train_round(progress)
    push, rng = adversary.export(), agent.env.np_random
    pushed.grounding.transform = lambda seen, actions: (
        actions + push(np.hstack([seen, actions]), rng)
    )
