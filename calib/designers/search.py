"""OTED's loop. An epoch is one round: roll out under the designer, then update everything.

With the discriminator's probability g that a transition is from the data, a design's reward is

    r = log g - log(1 - g), or in the paper -log(1 - g)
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
from calib.designers.config import SearchConfig
from calib.designers.designer import Designer
from calib.designers.rollouts import Rollouts
from calib.learning.batches import Batch, Transitions
from calib.learning.discriminator import Discriminator


class Oted(LightningModule):
    """Learns a distribution over parameters whose rollouts the discriminator takes for the data.

    Args:
        data: The dataset.
        rollouts: The simulator and the behaviour policy.
        settings: The search.
    """

    def __init__(
        self, data: Transitions, rollouts: Rollouts | None, settings: SearchConfig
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

    def roll_out(self, warmup: bool = False) -> tuple[Transitions, Tensor]:
        """The warm-up's designer is untrained, and its episodes are short to try more designs."""
        settings = self.settings
        length = settings.warmup_episode_length if warmup else settings.episode_length
        with torch.no_grad():
            q = self.designer()
            return self.rollouts.run(lambda size: q.sample((size,)), settings.round_steps, length)

    def on_train_epoch_start(self) -> None:
        self.buffer.add(*self.roll_out(self.warming_up))

    def training_step(self, batch: Batch) -> Tensor:
        simulated, designs = self.buffer.sample(batch.real.rows, self.device)
        with torch.no_grad():
            log_ratios = self.discriminator(simulated)
        # The paper's reward, -log(1 - g), is the softplus of the log ratio.
        rewards = softplus(log_ratios) if self.settings.reward == "softplus" else log_ratios
        losses = {
            "discriminator_loss": self.discriminator.loss(batch.real, simulated),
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
