"""OTED's settings. They are flags too, so this imports no PyTorch."""

from dataclasses import dataclass, field
from typing import Literal

from calib.core.options import check_choices, check_ranges

# The ranges that settings may take. They are wide, and only catch mistakes.
_COUNT, _LAYER, _RATE, _WEIGHT = (1, 10_000_000), (1, 4096), (0, 1), (0, 1000)
_BATCH, _ROUND_STEPS = (2, 65_536), (256, 10_000_000)


@dataclass
class DiscriminatorConfig:
    """OTED's discriminator.

    Args:
        sees_successor: Judge (s, a, s') rather than (s, a).
        hidden: Sizes of the tanh layers.
        penalty: Weight of the gradient penalty.
        lr: Adam's rate.
    """

    sees_successor: bool = True
    hidden: list[int] = field(default_factory=lambda: [128, 128])
    penalty: float = 0.01
    lr: float = 3e-3

    def __post_init__(self) -> None:
        check_ranges(self, hidden=_LAYER, penalty=_WEIGHT, lr=_RATE)


@dataclass
class DesignerConfig:
    """OTED's designer.

    Args:
        actor_hidden: Sizes of the actor's ReLU layers. With none, q is learned directly.
        critic_hidden: Sizes of each critic's ReLU layers.
        critic_gain: Multiplies each critic's output, so that it keeps up at a low rate.
        actor_lr: Adam's rate for the actor.
        critic_lr: Adam's rate for the critics.
        full_covariance: Let q correlate the parameters.
        entropy_weight: alpha.
        squashed_entropy: Count the entropy after the tanh, which draws q to the ranges' middles.
        prior_log_std: Of the prior, and of q at first, before the tanh.
        kl_weight: lambda, at first.
        kl_decay: lambda is multiplied by this over every kl_decay_steps.
        kl_decay_steps: In updates of the actor.
    """

    actor_hidden: list[int] = field(default_factory=list)
    critic_hidden: list[int] = field(default_factory=lambda: [64, 64])
    actor_lr: float = 1e-3
    critic_lr: float = 3e-3
    full_covariance: bool = True
    entropy_weight: float = 0.005
    prior_log_std: float = -2.5
    kl_weight: float = 0.5
    kl_decay: float = 1.0
    kl_decay_steps: int = 200
    critic_gain: float = 1.0
    squashed_entropy: bool = True

    def __post_init__(self) -> None:
        check_ranges(self, actor_hidden=_LAYER, critic_hidden=_LAYER, kl_decay_steps=_COUNT)
        check_ranges(
            self, actor_lr=_RATE, critic_lr=_RATE, kl_decay=_RATE, critic_gain=(1e-3, 1000)
        )
        check_ranges(self, entropy_weight=_WEIGHT, kl_weight=_WEIGHT, prior_log_std=(-10, 2))


@dataclass
class SearchConfig:
    """OTED's search.

    Args:
        warmup_rounds: Rounds in which the designer stays random.
        warmup_spread: That designer's deviation, as a multiple of the prior's.
        round_steps: Simulator steps in a round.
        episode_length: The longest episode after the warm-up.
        warmup_episode_length: The longest episode in the warm-up.
        truncate_data: With rollouts from resets, compare them only with as many steps of each
            logged episode. The log's episodes must begin at resets.
        buffer_size: Transitions in the replay buffer.
        reward: The discriminator's logit, standardised in each batch or as it is, or the paper's
            -log(1 - g), which is its softplus.
        anneal: Let the actor's rate fall to zero. At a fixed rate it oscillates about the answer,
            since the discriminator lags behind.
    """

    warmup_rounds: int = 2
    round_steps: int = 1024
    episode_length: int = 200
    warmup_episode_length: int = 100
    buffer_size: int = 2048
    reward: Literal["standardised", "logit", "softplus"] = "standardised"
    anneal: bool = True
    discriminator: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)
    designer: DesignerConfig = field(default_factory=DesignerConfig)
    truncate_data: bool = False
    warmup_spread: float = 1.0

    def __post_init__(self) -> None:
        check_choices(self)
        check_ranges(self, episode_length=_COUNT, warmup_episode_length=_COUNT, buffer_size=_COUNT)
        check_ranges(self, warmup_rounds=(0, 10_000), round_steps=_ROUND_STEPS)
        check_ranges(self, warmup_spread=(1, 1000))


# For `calib train`, whose rounds have hundreds of updates. So many would carry a narrow designer
# far past the designs that its critics have seen.
LONG_ROUNDS = SearchConfig(
    round_steps=4096,
    buffer_size=8192,
    reward="logit",
    discriminator=DiscriminatorConfig(penalty=0.1, lr=1e-3),
    designer=DesignerConfig(entropy_weight=0.05, prior_log_std=-1.0, kl_decay=0.5),
)


@dataclass
class RefinementConfig:
    """The refinement of OTED's answer.

    Args:
        rounds: The most rounds; 0 keeps the search's answer.
        tolerance: Stop once rounds agree to this share of each search range.
        round_steps: Simulator steps in a round.
        updates: Updates of the dynamics model in a round.
        batch_size: Transitions in an update.
        hidden: Sizes of the dynamics model's layers.
        lr: Adam's rate, at first.
    """

    rounds: int = 40
    tolerance: float = 0.01
    round_steps: int = 16_000
    updates: int = 250
    batch_size: int = 512
    hidden: list[int] = field(default_factory=lambda: [192, 192, 192])
    lr: float = 3e-3

    def __post_init__(self) -> None:
        check_ranges(self, rounds=(0, 10_000), tolerance=_RATE, round_steps=_ROUND_STEPS)
        check_ranges(self, updates=_COUNT, batch_size=_BATCH, hidden=_LAYER, lr=_RATE)


@dataclass
class OtedConfig:
    """The OTED backend.

    Args:
        starts: Where rollouts start: at the dataset's states, or using only reset and step.
        behaviour: How to learn the behaviour policy, if none is given or stored. From logged
            states, auto takes the logged actions and needs no policy; from resets it is bc.
        behaviour_updates: Updates of a learned policy. A grounding clones for half as many.
        seeds: Independent searches to choose among.
        selection: Choose the highest estimated log ratio, or the narrowest designer.
        rounds: Rounds of each search, its warm-up included.
        updates: Updates in each round of a search.
        batch_size: Transitions in an update of the policy or a search.
    """

    starts: Literal["dataset", "reset"] = "dataset"
    behaviour: Literal["auto", "bc", "valuedice"] = "auto"
    behaviour_updates: int = 8000
    seeds: int = 2
    selection: Literal["log_ratio", "deviation"] = "log_ratio"
    rounds: int = 80
    updates: int = 20
    batch_size: int = 256
    search: SearchConfig = field(default_factory=SearchConfig)
    refinement: RefinementConfig = field(default_factory=RefinementConfig)

    def __post_init__(self) -> None:
        check_choices(self)
        check_ranges(self, behaviour_updates=_COUNT, seeds=(1, 1000), updates=_COUNT)
        check_ranges(self, rounds=(self.search.warmup_rounds + 1, 1_000_000), batch_size=_BATCH)
