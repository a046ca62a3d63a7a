"""An agent's whole state as tensors and plain values.

Stable-Baselines3's own files are pickles, which run code when they are loaded.
"""

from typing import Any

import numpy as np
import torch

from calib.agents.agent import Agent

_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def _statistics(agent: Agent) -> list[tuple[str, str]]:
    names = ("obs_rms", "ret_rms") if agent.normaliser.norm_obs else ("ret_rms",)
    return [(name, part) for name in names for part in ("mean", "var", "count")]


def state_of(agent: Agent) -> dict[str, Any]:
    model = agent.model
    statistics = (
        getattr(getattr(agent.normaliser, name), part) for name, part in _statistics(agent)
    )
    state = {
        "steps": agent.steps,
        "networks": model.get_parameters(),
        "statistics": [torch.tensor(np.asarray(values)) for values in statistics],
    }
    if agent.off_policy:
        buffer = model.replay_buffer
        # float32 is what the networks are given, and halves the file.
        columns = (getattr(buffer, name)[: buffer.size()] for name in _COLUMNS)
        state["buffer"] = [torch.tensor(column, dtype=torch.float32) for column in columns]
        state["position"], state["log_ent_coef"] = buffer.pos, model.log_ent_coef.detach()
    if agent.adversary:
        state["adversary"] = state_of(agent.adversary)
    return state


def inherit(agent: Agent, state: dict[str, Any]) -> None:
    """What holds in another simulator too: the networks, their optimisers, and the scaling."""
    if agent.adversary and "adversary" in state:
        inherit(agent.adversary, state["adversary"])
    agent.model.set_parameters(state["networks"])
    for (name, part), values in zip(_statistics(agent), state["statistics"], strict=True):
        setattr(getattr(agent.normaliser, name), part, values.numpy())
    if agent.off_policy:
        agent.model.log_ent_coef.data.copy_(state["log_ent_coef"])


def restore(agent: Agent, state: dict[str, Any]) -> None:
    model = agent.model
    inherit(agent, state)
    model.num_timesteps = state["steps"]
    if agent.adversary:
        restore(agent.adversary, state["adversary"])
    if agent.off_policy:
        buffer = model.replay_buffer
        for name, column in zip(_COLUMNS, state["buffer"], strict=True):
            getattr(buffer, name)[: len(column)] = column.numpy()
        buffer.pos, buffer.full = state["position"], len(state["buffer"][0]) == buffer.buffer_size
        # The simulations start anew, so a return of several steps must not run past this row.
        running = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1
