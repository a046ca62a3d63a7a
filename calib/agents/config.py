"""The settings of `calib learn`. They are also its flags, so this imports no PyTorch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from calib.core.options import Device, check_choices, check_range, check_ranges

# Roughly ten minutes of Hopper on two cores, going by the rates of shorter runs.
DEFAULT_STEPS = {"ppo": 8_000_000, "sac": 600_000, "trpo": 5_000_000}


@dataclass
class LearnConfig:
    """The training.

    Args:
        env: Instead of a run, an uncalibrated Gymnasium environment to train in.
        algo: The algorithm, from Stable-Baselines3.
        steps: Simulator steps in all. The default takes roughly ten minutes on two cores.
        randomise: Draw each episode's parameters from the fitted distribution.
        policy: A policy to start from: an agent's folder, an npz file or a cloned checkpoint.
        action_noise: ANE: Gaussian noise on the actions, as a share of half their range.
        adversary: RARL: the most that an adversary may add to an action, as such a share.
        seed: Seeds every random choice.
        threads: 0 uses every core.
        device: Where networks are trained.
    """

    algo: Literal["ppo", "sac", "trpo"] = "ppo"
    steps: int | None = None
    randomise: bool = True
    policy: str | None = None
    seed: int = 0
    threads: int = 0
    device: Device = "cpu"
    env: str | None = None
    action_noise: float = 0.0
    adversary: float = 0.0

    def __post_init__(self) -> None:
        check_choices(self)
        self.policy = self.policy and str(Path(self.policy).expanduser().resolve())
        check_range("steps", self.total_steps, 1, 10**11)
        check_ranges(self, action_noise=(0, 2), adversary=(0, 2))
        check_range("seed", self.seed, 0, 2**32 - 1)
        check_range("threads", self.threads, 0, 1024)

    @property
    def name(self) -> str:
        return f"{self.algo}-{self.seed}"

    @property
    def total_steps(self) -> int:
        return DEFAULT_STEPS[self.algo] if self.steps is None else int(self.steps)
