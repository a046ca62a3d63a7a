"""OTED's loop. An epoch is one round: roll out under the designer, then update everything.

With the discriminator's probability g that a transition is from the data, a design's reward is

    r = log g - log(1 - g), or in the paper -log(1 - g)

Where a simulated step follows a logged one, the discriminator learns from the pair, and the logged
step's logit is taken off the reward. What the two share then cancels, and the physics remains.
"""

import math
from dataclasses import asdict
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn.functional import softplus

from calib.core.errors import InputError
from calib.designers.buffer import ReplayBuffer
from calib.designers.config import LONG_ROUNDS, SearchConfig
from calib.designers.designer import Designer
from calib.designers.logged import LoggedRollouts
from calib.designers.rollouts import Rollouts
from calib.learning.batches import Batch, Transitions
from calib.learning.discriminator import Discriminator

_EPSILON = 1e-9  # every reward of a batch can be the same


class Oted(LightningModule):
    """Learns a distribution over parameters whose rollouts the discriminator takes for the data.

    Args:
        data: The dataset.
        rollouts: The simulator and the behaviour policy.
        settings: The search.
    """

    def __init__(
        self,
        data: Transitions,
        rollouts: Rollouts | LoggedRollouts | None,
        settings: SearchConfig = LONG_ROUNDS,
    ) -> None:
        super().__init__()
        if rollouts is None:
            raise InputError(
                "Oted needs a behaviour policy. Train one with --model BehaviourCloning, and "
                "give its checkpoint as --data.policy."
            )
        self.rollouts, self.settings = rollouts, settings
        self.discriminator = Discriminator(data, **asdict(settings.discriminator))
        self.designer = Designer(rollouts.start.tolist(), settings.designer)
        self.buffer = ReplayBuffer(settings.buffer_size)
        self.path: list[list[float]] = []  # the designer's mean after each round

    @property
    def warming_up(self) -> bool:
        return self.current_epoch < self.settings.warmup_rounds

    @torch.no_grad()
    def roll_out(self, warmup: bool = False) -> tuple[Transitions, *tuple[Tensor, ...]]:
        """Transitions and their designs, and for logged steps the logged successors.

        The warm-up's designer is untrained, and its episodes are short to try more designs.
        """
        settings, rollouts, q = self.settings, self.rollouts, self.designer()

        def draw(size: int) -> Tensor:
            designs = q.sample((size,))
            return designs + (settings.warmup_spread - 1) * warmup * (designs - q.mean)

        if isinstance(rollouts, LoggedRollouts):
            pairs = rollouts.run(draw, rollouts.choose(settings.round_steps), q.mean)
            return pairs.simulated, pairs.designs, pairs.logged.next_observations
        length = settings.warmup_episode_length if warmup else settings.episode_length
        return rollouts.run(draw, settings.round_steps, length)

    def rewards(self, log_ratios: Tensor) -> Tensor:
        match self.settings.reward:
            case "softplus":  # -log(1 - g)
                return softplus(log_ratios)
            case "standardised":
                return (log_ratios - log_ratios.mean()) / (log_ratios.std() + _EPSILON)
        return log_ratios

    def on_train_epoch_start(self) -> None:
        self.buffer.add(*self.roll_out(self.warming_up))

    def training_step(self, batch: Batch) -> Tensor:
        simulated, (designs, *logged) = self.buffer.sample(batch.real.rows, self.device)
        real = simulated._replace(next_observations=logged[0]) if logged else batch.real
        with torch.no_grad():
            log_ratios = self.discriminator(simulated)
            rewards = self.rewards(log_ratios - self.discriminator(real) if logged else log_ratios)
        losses = {
            "discriminator_loss": self.discriminator.loss(real, simulated),
            "critic_loss": self.designer.critic_loss(designs, rewards),
        }
        if not self.warming_up:
            losses["actor_loss"] = self.designer.actor_loss(torch.randn_like(designs))
            self.designer.advance()
        if self.trainer.is_last_batch:
            self.log_dict(losses | {"log_ratio": log_ratios.mean()}, on_step=False, on_epoch=True)
        # Each loss reaches only its own network's weights, so their sum trains all three.
        return torch.stack(list(losses.values())).sum()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["path"] = self.path

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.path = checkpoint.get("path", [])

    def on_train_epoch_end(self) -> None:
        self.path.append(self.designer().mean.tolist())
        self.log_dict(self.rollouts.space.named(self.designer().mean.detach().cpu().numpy()))
        if self.current_epoch + 1 == self.trainer.max_epochs:
            self.buffer.clear()  # it would be most of the last checkpoint

    def configure_optimizers(self) -> Any:
        discriminator = {"params": self.discriminator.parameters(), "lr": self.discriminator.lr}
        optimiser = torch.optim.Adam([discriminator, *self.designer.parameter_groups()], fused=True)
        rounds = max(self.trainer.max_epochs or 1, 1) if self.settings.anneal else math.inf
        factors = [lambda _: 1, lambda round: (1 - round / rounds) ** 2, lambda _: 1]
        return [optimiser], [torch.optim.lr_scheduler.LambdaLR(optimiser, factors)]
