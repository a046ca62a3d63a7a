"""Starting an agent from an earlier agent, or from a policy of any architecture."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from calib.agents.agent import Agent
from calib.agents.checkpoints import inherit
from calib.agents.grid import load_actor
from calib.agents.presets import is_effort_free
from calib.core.progress import progress_bar
from calib.policies.categorical import CategoricalPolicy
from calib.policies.stored import StoredPolicy

# These values are heuristics, and none is derived.
_ROUNDS, _ROUND_STEPS, _UPDATES, _BATCH, _RATE = 8, 4096, 600, 256, 3e-3  # of DAgger
_NOISE = 0.1  # of half an action's range: the most while imitating, and the least afterwards
_FREE_NOISE = 0.25  # the least where effort is free; with 0.1, a Hopper that falls keeps falling
_CRITIC_ROUNDS = 8  # the critic trains alone in these
_INHERITED_CRITIC_ROUNDS = 2  # such a critic has only the change of simulator to learn
_WARMUP_ROUNDS = 60  # the actor's updates then grow to their full size over these
_WARMUP_SHARE = 0.25  # of a run, at most, so that a short run still learns
_ENTROPY_WEIGHT = 0.05  # SAC's usual start of 1 would drive the actions back to noise
_NORMALISER_WEIGHT = 1000  # times that imitation's observations count, so the scaling stays put


@dataclass(frozen=True)
class Start:
    """What a training begins with."""

    policy: StoredPolicy
    agent_state: dict[str, Any] | None = None  # of the policy's agent, if it can be taken over


def warm_start(agent: Agent, start: Start, rng: np.random.Generator) -> None:
    if start.agent_state:
        inherit(agent, deepcopy(start.agent_state))  # several seeds may start from it
    else:
        policy = start.policy.for_task(agent.env.task)
        if isinstance(policy, CategoricalPolicy):
            load_actor(agent.model.policy, policy)
        else:
            _set_noise(agent, policy, _imitate(agent, policy, rng), rng)
            agent.normaliser.obs_rms.count *= _NORMALISER_WEIGHT
    if agent.off_policy:
        agent.model.learning_starts = 0  # until then, actions would be random
    for _ in range(_INHERITED_CRITIC_ROUNDS if start.agent_state else _CRITIC_ROUNDS):
        with actor_warmup(agent, total_steps=1):  # no step has counted yet, so the actor stays put
            agent.train_round(progress=0)
        agent.model.num_timesteps = 0


@contextmanager
def actor_warmup(agent: Agent, total_steps: int) -> Iterator[None]:
    """Keep only a share of the actor's change, which grows from 0 to 1 as steps are taken.

    weights <- before + min(steps / span, 1)^2 (weights - before)

    A critic that is still untrained would otherwise undo the imitation.
    """
    span = min(_WARMUP_ROUNDS * agent.preset.round_steps, _WARMUP_SHARE * total_steps)
    share = min(agent.steps / span, 1) ** 2
    weights = [(weight, weight.detach().clone()) for weight in agent.actor_weights]
    yield
    for weight, before in weights:
        weight.data.lerp_(before, 1 - share)


def _imitate(agent: Agent, initial_policy: StoredPolicy, rng: np.random.Generator) -> np.ndarray:
    """DAgger (Ross et al., 2011): the initial policy labels the states that the actor reaches.

    It also acts in half of the simulations, to show where the actor should get to. It returns
    the observations on the way.
    """
    env, actor, device = agent.env, agent.actor, agent.model.device
    bounds, optimiser = env.task.action_bounds, torch.optim.Adam(actor.parameters(), fused=True)
    length, seen = _ROUND_STEPS // env.num_envs, agent.normaliser.obs_rms
    visited, learner = [env.reset(seed=int(rng.integers(2**32)))[0]], initial_policy
    follows_expert = (np.arange(env.num_envs) % 2 == 0)[:, None]
    noise = np.linspace(0, _NOISE * bounds.radius, env.num_envs)
    centre, radius, proportions = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (bounds.centre, bounds.radius, bounds.proportions)
    )
    with progress_bar("Imitating", _ROUNDS, " rounds") as bar:
        for number in range(_ROUNDS):
            for _ in range(length):
                means = np.where(follows_expert, initial_policy(visited[-1]), learner(visited[-1]))
                visited.append(env.step(rng.normal(means, noise))[0])
            seen.update(np.concatenate(visited[-length:]))
            observations = np.concatenate(visited)
            inputs, targets = (
                torch.tensor(array, dtype=torch.float32, device=device)
                for array in (
                    agent.normaliser.normalize_obs(observations),
                    initial_policy(observations),
                )
            )
            optimiser.param_groups[0]["lr"] = _RATE * (1 - number / _ROUNDS) ** 2
            for rows in torch.randint(len(inputs), (_UPDATES, _BATCH), device=device):
                actions = actor(inputs[rows])
                actions = centre + radius * actions.tanh() if agent.off_policy else actions
                optimiser.zero_grad()
                ((actions - targets[rows]) / proportions).square().mean().backward()
                optimiser.step()
            learner = agent.export()
            bar.update()
    return observations


def _set_noise(
    agent: Agent, policy: StoredPolicy, observations: np.ndarray, rng: np.random.Generator
) -> None:
    """The policy's own exploration, unless that is too little to find another gait."""
    model, task = agent.model, agent.env.task
    if agent.off_policy:  # its entropy bonus sets the noise
        model.actor.log_std.weight.data.zero_()
        model.actor.log_std.bias.data.fill_(np.log(_NOISE))
        model.log_ent_coef.data.fill_(np.log(_ENTROPY_WEIGHT))
        return
    own = (policy(observations, rng) - policy(observations)).std(axis=0)
    least = (_FREE_NOISE if is_effort_free(task) else _NOISE) * task.action_bounds.radius
    model.policy.log_std.data.copy_(torch.tensor(np.log(np.maximum(own, least))))
