"""Starting an agent from an existing policy, whatever that policy's architecture."""

import numpy as np
import torch

from calib.agents.agent import Agent
from calib.policies.stored import MlpPolicy
from calib.progress import progress_bar

_ROUNDS, _ROUND_STEPS, _UPDATES, _BATCH = 8, 4096, 600, 256
_RATE = 3e-3
_NOISE = 0.15  # of actions, while imitating and at the start of training
_CRITIC_ROUNDS = 12
_ENTROPY_WEIGHT = 0.05  # SAC's usual start of 1 would drive the actions back to noise


def warm_start(agent: Agent, teacher: MlpPolicy, rng: np.random.Generator) -> None:
    _imitate(agent, teacher, rng)
    # An untrained critic would undo the imitation, so at first the actor's updates are undone.
    weights = [(weight, weight.detach().clone()) for weight in agent.actor_weights]
    agent.normaliser.obs_rms.count *= 1000  # so that it stays put
    if agent.off_policy:
        agent.model.learning_starts = 0  # until then, actions would be random
        agent.model.log_ent_coef.data.fill_(np.log(_ENTROPY_WEIGHT))
    for _ in range(_CRITIC_ROUNDS):
        agent.train_round(progress=0)
        for weight, kept in weights:
            weight.data.copy_(kept)
    agent.model.num_timesteps = 0


def _imitate(agent: Agent, teacher: MlpPolicy, rng: np.random.Generator) -> None:
    """DAgger (Ross et al., 2011): the teacher labels the states that its pupil reaches."""
    env, actor, device = agent.env, agent.actor, agent.model.device
    limit, optimiser = env.task.action_limit, torch.optim.Adam(actor.parameters(), fused=True)
    length, seen = _ROUND_STEPS // env.num_envs, agent.normaliser.obs_rms
    visited, driver = [env.reset(seed=int(rng.integers(2**32)))[0]], teacher
    with progress_bar("Imitating", _ROUNDS, " rounds") as bar:
        for number in range(_ROUNDS):
            for _ in range(length):
                actions = rng.normal(driver(visited[-1]), _NOISE * limit)
                visited.append(env.step(actions)[0])
            seen.update(np.concatenate(visited[-length:]))
            observations = np.concatenate(visited)
            inputs, targets = (
                torch.tensor(array, dtype=torch.float32, device=device)
                for array in (agent.normaliser.normalize_obs(observations), teacher(observations))
            )
            optimiser.param_groups[0]["lr"] = _RATE * (1 - number / _ROUNDS) ** 2
            for rows in torch.randint(len(inputs), (_UPDATES, _BATCH), device=device):
                actions = actor(inputs[rows])
                actions = limit * actions.tanh() if agent.off_policy else actions
                optimiser.zero_grad()
                (actions - targets[rows]).square().mean().backward()
                optimiser.step()
            driver = agent.export()
            bar.update()
    if agent.off_policy:
        agent.model.actor.log_std.weight.data.zero_()
        agent.model.actor.log_std.bias.data.fill_(np.log(_NOISE))
    else:
        agent.model.policy.log_std.data.fill_(np.log(_NOISE * limit))
