"""GARAT's inner loop (Desai et al., 2020, Algorithm 1).

The discriminator g tells logged (s, a, s') from grounded ones, and PPO trains the transformer on
the reward -log(1 - g), where a is the agent's own action and s' follows from

    applied action = a + transformer(s, a)
"""

import math

import numpy as np
import torch
from stable_baselines3 import PPO
from torch import nn
from torch.nn.functional import softplus

from calib.agents.agent import Agent
from calib.agents.checkpoints import restore, state_of
from calib.agents.presets import Preset
from calib.core.progress import progress_bar
from calib.grounding.checkpoints import GroundingProgress
from calib.grounding.config import GaratConfig
from calib.grounding.environment import TrainingEnvironment, transitions_of
from calib.learning.batches import Transitions
from calib.learning.discriminator import Discriminator
from calib.policies.transformer import ActionTransformer
from calib.simulators.corrections import CorrectedStep

_BATCH = 256  # of each side, in an update of the discriminator
_MINIBATCHES = 8  # in each of PPO's passes over a round
_KEPT_STEPS = 500_000  # the newest, for a surrogate to learn from
_ROUNDS_IN_CHECKPOINT = 10  # about 10 s with the default settings


class DiscriminatorReward:
    """-log(1 - g), for (s, a, s') with the agent's own action."""

    def __init__(self, real: Transitions, settings: GaratConfig, device: str) -> None:
        self.real, self.updates = real.to(torch.device(device)), settings.discriminator_updates
        self.discriminator = Discriminator(
            real, True, settings.discriminator_hidden, settings.penalty, settings.discriminator_lr
        ).to(device)
        self.optimiser = self.discriminator.configure_optimizers()
        self.steps: list[CorrectedStep] = []

    @torch.no_grad()
    def __call__(self, step: CorrectedStep) -> np.ndarray:
        self.steps.append(step)
        simulated = transitions_of([step]).to(self.discriminator.device)
        return softplus(self.discriminator(simulated)).cpu().numpy()

    def update(self) -> list[CorrectedStep]:
        """Train on the steps since the last update, and return them."""
        steps, self.steps = self.steps, []
        simulated = transitions_of(steps).to(self.discriminator.device)
        for _ in range(self.updates):
            self.optimiser.zero_grad()
            self.discriminator.loss(self.real.sample(_BATCH), simulated.sample(_BATCH)).backward()
            self.optimiser.step()
        return steps


def train_garat(
    setup: TrainingEnvironment, settings: GaratConfig
) -> tuple[list[ActionTransformer], Transitions | None]:
    """The transformer after each round, and for a black box its own transitions on the way."""
    reward = DiscriminatorReward(setup.real, settings, setup.stage.device)
    env = setup.make_env(settings.starts, reward)
    length = max(settings.round_steps // env.num_envs, 2)
    log_std = math.log(settings.noise * setup.action_deviation)
    preset = Preset(
        PPO,
        simulations=env.num_envs,
        round_length=length,
        rate=settings.lr,
        discount=settings.discount,
        settings={"n_steps": length, "batch_size": length * env.num_envs // _MINIBATCHES}
        | {"n_epochs": settings.epochs, "clip_range": settings.clip}
        | {"ent_coef": settings.entropy_weight},
        network={"net_arch": settings.hidden, "activation_fn": nn.ReLU, "log_std_init": log_std},
    )
    agent = Agent(env, preset, setup.seed, setup.stage.device)
    progress = GroundingProgress.resume(setup.stage.checkpoint)
    if progress.learners:
        restore(agent, progress.learners["agent"])
        reward.discriminator.load_state_dict(progress.learners["discriminator"])
        reward.optimiser.load_state_dict(progress.learners["optimiser"])
    done, rounds = len(progress.networks), settings.adversarial_rounds(setup.can_set_state)
    with progress_bar("Grounding", rounds, " rounds", initial=done) as bar:
        for number in range(done, rounds):
            if number and not number % _ROUNDS_IN_CHECKPOINT:
                agent.restart((setup.seed + number) % 2**32)  # as a resumed run must
            # The discriminator is untrained in the first round, so the transformer stays put.
            agent.train_round(progress=number / rounds, frozen=not number)
            steps = reward.update()
            if not setup.can_set_state:
                progress.rollouts = _newest(progress.rollouts, transitions_of(steps, applied=True))
            progress.networks.append(agent.gaussian())
            if number + 1 == rounds or not (number + 1) % _ROUNDS_IN_CHECKPOINT:
                progress.learners = {
                    "agent": state_of(agent),
                    "discriminator": reward.discriminator.state_dict(),
                    "optimiser": reward.optimiser.state_dict(),
                }
                progress.save(setup.stage.checkpoint)
            bar.update()
    return [ActionTransformer((network,)) for network in progress.networks], progress.rollouts


def _newest(earlier: Transitions | None, latest: Transitions) -> Transitions:
    if earlier is None:
        return latest
    return Transitions(
        *(torch.cat(pair)[-_KEPT_STEPS:] for pair in zip(earlier, latest, strict=True))
    )
