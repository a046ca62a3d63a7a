"""The training loop."""

import time
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from calib.agents.agent import Agent
from calib.agents.config import LearnConfig
from calib.agents.folder import AgentFolder, Progress
from calib.agents.presets import PRESETS
from calib.agents.robustness import add_action_noise, alternate, make_adversary
from calib.agents.warm_start import Start, actor_warmup, warm_start
from calib.core.errors import InputError
from calib.core.files import CHECKPOINT_SECONDS
from calib.core.progress import progress_bar
from calib.envs.vector import BatchedEnv
from calib.learning.devices import own_random_state, torch_settings
from calib.policies.stored import StoredPolicy


def train(
    make_env: Callable[[int], BatchedEnv],
    config: LearnConfig,
    folder: AgentFolder | None = None,
    start: Start | None = None,
) -> tuple[StoredPolicy, list[Progress]]:
    """The last policy, and a row for each round. With a folder, it continues from there.

    `start` holds the policy that `config` names.
    """
    preset, total = PRESETS[config.algo], config.total_steps
    env = make_env(preset.simulations)
    if env.task.action_choices and (
        config.algo == "sac" or config.action_noise or config.adversary
    ):
        raise InputError(
            f"{env.task.id} has discrete actions, and SAC, --action_noise and --adversary need "
            "continuous ones. Use plain PPO or TRPO."
        )
    preset = preset.for_task(env.task)
    if start:
        preset = preset.for_continuing(env.task)
    if config.action_noise:
        add_action_noise(env, config.action_noise)
    # Networks this small gain nothing from threads, which would spin while the physics runs.
    with torch_settings(config.device, threads=1), own_random_state():
        agent = Agent(env, preset, config.seed, config.device)
        if config.adversary:
            agent.adversary = make_adversary(agent, make_env, config)
        history = folder.resume(agent) if folder else []
        saved_at = time.monotonic()
        began = saved_at - (history[-1].seconds if history else 0)
        if history:  # the first seed would repeat the first episodes
            agent.restart((config.seed + agent.steps) % 2**32)
        elif start:
            warm_start(agent, start, np.random.default_rng(config.seed))
        has_new_critic = start and not start.agent_state
        with progress_bar("Learning", total, " steps", initial=agent.steps) as bar:
            while agent.steps < total:
                with actor_warmup(agent, total) if has_new_critic else nullcontext():
                    agent.train_round(progress=agent.steps / total)
                if agent.adversary:
                    alternate(agent, progress=min(agent.steps / total, 1))
                now, score = time.monotonic(), agent.recent_return
                history.append(Progress(agent.steps, round(now - began, 2), score))
                if score is not None:
                    bar.set_postfix_str(f"return {score:.0f}", refresh=False)
                bar.update(min(agent.steps, total) - bar.n)
                if folder and agent.steps < total and now - saved_at > CHECKPOINT_SECONDS:
                    folder.save(agent, history)
                    saved_at = time.monotonic()
        if folder:
            folder.save(agent, history)
    return agent.export(), history
