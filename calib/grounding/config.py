"""The settings of GARAT and GAT. They are flags too, so this imports no PyTorch."""

from dataclasses import dataclass, field
from typing import Literal

from calib.core.options import check_choices, check_range, check_ranges

# The ranges that settings may take. They are wide, and only catch mistakes.
_LAYER, _RATE, _ROUNDS, _STEPS = (1, 4096), (0, 1), (0, 100_000), (256, 10_000_000)


@dataclass
class GaratConfig:
    """The GARAT backend.

    Args:
        starts: Where rollouts start, if the simulator's state can be set.
        rounds: Adversarial rounds: roll out, update the discriminator, update the transformer.
            By default 15 if a refinement follows, and otherwise 50.
        round_steps: Simulator steps in a round.
        hidden: Sizes of the transformer's layers.
        noise: The transformer's first exploration, as a share of the logged actions' deviation.
        lr: PPO's first rate.
        discount: PPO's. A correction is judged by its own step, so later rewards add only noise.
        epochs: PPO's passes over a round.
        clip: PPO's clip range.
        entropy_weight: PPO's.
        discriminator_hidden: Sizes of the discriminator's layers.
        discriminator_updates: In each round.
        discriminator_lr: Adam's rate.
        penalty: Weight of the gradient penalty.
        refinement_rounds: Rounds of fitting the transformer to logged steps, if the simulator's
            state can be set; 0 keeps the adversarial result.
    """

    starts: Literal["dataset", "reset"] = "dataset"
    rounds: int | None = None
    round_steps: int = 4096
    hidden: list[int] = field(default_factory=lambda: [64, 64])
    noise: float = 0.3
    lr: float = 1e-3
    discount: float = 0.0
    epochs: int = 4
    clip: float = 0.2
    entropy_weight: float = 0.0
    discriminator_hidden: list[int] = field(default_factory=lambda: [64, 64, 64])
    discriminator_updates: int = 60
    discriminator_lr: float = 3e-3
    penalty: float = 0.1
    refinement_rounds: int = 12

    def __post_init__(self) -> None:
        check_choices(self)
        check_range("rounds", self.adversarial_rounds(can_set_state=True), 1, 100_000)
        check_ranges(self, refinement_rounds=_ROUNDS, round_steps=_STEPS)
        check_ranges(self, hidden=_LAYER, discriminator_hidden=_LAYER, noise=(1e-3, 10))
        check_ranges(self, lr=_RATE, discriminator_lr=_RATE, discount=_RATE, clip=_RATE)
        check_ranges(self, epochs=(1, 1000), discriminator_updates=(1, 100_000))
        check_ranges(self, entropy_weight=_RATE, penalty=(0, 1000))

    def adversarial_rounds(self, can_set_state: bool) -> int:
        if self.rounds is not None:
            return self.rounds
        return 15 if can_set_state and self.refinement_rounds else 50


@dataclass
class GatConfig:
    """The GAT backend.

    Args:
        starts: Where rollouts start, if the simulator's state can be set.
        steps: Simulator steps for the inverse model.
        noise: Added to those steps' actions, as a share of the logged actions' deviation.
        hidden: Sizes of both models' tanh layers.
        updates: Updates of each model.
        alphas: Shares of the inverse model's action to try. Validation error chooses one.
    """

    starts: Literal["dataset", "reset"] = "dataset"
    steps: int = 100_000
    noise: float = 0.5
    hidden: list[int] = field(default_factory=lambda: [128, 128, 128])
    updates: int = 6000
    alphas: list[float] = field(default_factory=lambda: [0.1, 0.25, 0.5, 0.75, 0.9, 1.0])

    def __post_init__(self) -> None:
        check_choices(self)
        check_ranges(self, steps=_STEPS, noise=(0, 10), hidden=_LAYER, updates=(10, 10_000_000))
        check_ranges(self, alphas=_RATE)


@dataclass
class AdaptConfig:
    """The outer loop.

    Args:
        turns: Times around the loop.
        transitions: Target steps in a turn.
        steps: Training steps in a turn.
        algo: ppo, trpo or sac.
        seed: Seeds every random choice.
        threads: 0 uses every core.
    """

    turns: int = 4
    transitions: int = 1000
    steps: int = 250_000
    algo: str = "ppo"
    seed: int = 0
    threads: int = 0
