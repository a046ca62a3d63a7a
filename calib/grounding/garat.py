"""GARAT's inner loop (Desai et al., 2020, Algorithm 1)."""

import math

import numpy as np
import torch
from stable_baselines3 import PPO
from torch import nn
from torch.nn.functional import softplus

from calib.agents.agent import Agent
from calib.agents.presets import Preset
from calib.grounding.arena import Arena, transitions_of
from calib.grounding.config import GaratConfig
from calib.learning.batches import Transitions
from calib.learning.discriminator import Discriminator
from calib.policies.transformer import ActionTransformer
from calib.progress import progress_bar
from calib.simulators.corrections import Move

_BATCH = 256
_KEPT_STEPS = 500_000  # the newest, for a stand-in to learn from


class Referee:
    """Pays the transformer -log(1 - g), for (s, a, s') with the agent's own action."""

    def __init__(self, real: Transitions, settings: GaratConfig, device: str) -> None:
        self.real, self.updates = real.to(torch.device(device)), settings.discriminator_updates
        self.discriminator = Discriminator(
            real, True, settings.discriminator_hidden, settings.penalty, settings.discriminator_lr
        ).to(device)
        self.optimiser = self.discriminator.configure_optimizers()
        self.moves: list[Move] = []

    @torch.no_grad()
    def pay(self, move: Move) -> np.ndarray:
        self.moves.append(move)
        simulated = transitions_of([move]).to(self.discriminator.device)
        return softplus(self.discriminator(simulated)).cpu().numpy()

    def update(self, moves: list[Move]) -> None:
        simulated = transitions_of(moves).to(self.discriminator.device)
        for _ in range(self.updates):
            self.optimiser.zero_grad()
            self.discriminator.loss(self.real.sample(_BATCH), simulated.sample(_BATCH)).backward()
            self.optimiser.step()


def train_garat(arena: Arena, settings: GaratConfig) -> tuple[list[ActionTransformer], Transitions]:
    """The transformer after each round, and the simulator's own transitions on the way."""
    referee = Referee(arena.real, settings, arena.device)
    env = arena.game(settings.starts, referee.pay)
    length = max(settings.round_steps // env.num_envs, 2)
    log_std = math.log(settings.noise * arena.action_deviation)
    preset = Preset(
        PPO,
        simulations=env.num_envs,
        round_length=length,
        rate=settings.lr,
        discount=settings.discount,
        settings={"n_steps": length, "batch_size": length * env.num_envs // 8}
        | {"n_epochs": settings.epochs, "clip_range": settings.clip}
        | {"ent_coef": settings.entropy_weight},
        network={"net_arch": settings.hidden, "activation_fn": nn.ReLU, "log_std_init": log_std},
    )
    agent, transformers = Agent(env, preset, arena.seed, arena.device), []
    with progress_bar("Grounding", settings.rounds, " rounds") as bar:
        for number in range(settings.rounds):
            # The discriminator is untrained in the first round, so the transformer stays put.
            agent.train_round(progress=number / settings.rounds, frozen=not number)
            referee.update(referee.moves[-length:])
            del referee.moves[: -_KEPT_STEPS // env.num_envs]
            transformers.append(ActionTransformer((agent.gaussian(),)))
            bar.update()
    return transformers, transitions_of(referee.moves, applied=True)
