"""GAT (Hanna and Stone, 2017): a forward model of the target, and an inverse of the simulator."""

import numpy as np
import torch

from calib.grounding.arena import Arena, transitions_of
from calib.grounding.config import GatConfig
from calib.learning.batches import Transitions
from calib.policies.regression import regress
from calib.policies.transformer import ActionTransformer
from calib.progress import progress_bar
from calib.simulators.corrections import Move


def train_gat(arena: Arena, settings: GatConfig) -> tuple[list[ActionTransformer], Transitions]:
    """A transformer for each snapshot of the forward model and each alpha, and the rollouts."""
    real, simulated = arena.real, _roll_out(arena, settings)
    shape = settings.hidden, settings.updates, "tanh"
    outcomes = torch.cat([simulated.observations, simulated.changes], dim=1)
    *_, inverse = regress(outcomes, simulated.actions, *shape)
    # Real transitions are few, so an early snapshot may be the best.
    transformers = [
        ActionTransformer((forward, inverse), keep=1 - alpha, share=alpha)
        for forward in regress(real.pairs, real.changes, *shape)
        for alpha in settings.alphas
    ]
    return transformers, simulated


def _roll_out(arena: Arena, settings: GatConfig) -> Transitions:
    moves: list[Move] = []

    def keep(move: Move) -> np.ndarray:
        moves.append(move)
        return move.step.rewards

    env, rng = arena.game(settings.starts, keep), np.random.default_rng(arena.seed)
    env.reset(seed=arena.seed)
    # Each simulation has its own level, so that the policy's own actions are seen too.
    noise = np.linspace(0, 2 * settings.noise * arena.action_deviation, env.num_envs)[:, None]
    with progress_bar("Simulating", settings.steps, " steps") as bar:
        for _ in range(settings.steps // env.num_envs):
            env.step(noise * rng.standard_normal((env.num_envs, env.task.action_size)))
            bar.update(env.num_envs)
    return transitions_of(moves, applied=True)
