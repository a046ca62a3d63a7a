"""What OTED needs in order to design levels.

The layout's parameters act on an episode's prologue, which no policy affects.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from calib.learning.batches import Transitions
from calib.learning.prologues import is_prologue
from calib.learning.views import ACTIONS, ViewNetwork, transition_features
from calib.simulators.interface import Policy, Simulator, Step, chosen_rows

_HIDDEN = (64, 64)
_GAIN = 8.0  # few rows say anything, so this brings the statistic to about unit size
_CHUNK = 2048  # rows at a time, to bound memory


class Prologue:
    """A Simulator whose resets give a blank view, and draw the level in the next step."""

    def __init__(self, simulator: Simulator, shape: tuple[int, ...]) -> None:
        self.simulator, self.size, self._shape = simulator, simulator.size, shape
        self._needs_level = np.ones(self.size, bool)

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        self.simulator.set_parameters(values, which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        rows, self._rng = chosen_rows(self.size, which), rng
        self._needs_level[rows] = True
        return np.zeros((len(rows), *self._shape), np.uint8)

    def step(self, actions: np.ndarray) -> Step:
        step, fresh = self.simulator.step(actions), self._needs_level
        if fresh.any():
            step.observations[fresh] = self.simulator.reset(self._rng, fresh)
            step.terminated[fresh] = fresh[fresh] = False
        return step


def idle_in_prologue(policy: Policy) -> Policy:
    return lambda views, rng: policy(views, rng) * views.reshape(len(views), -1).any(axis=1)


def matching_weights(real: Transitions, simulated: Transitions) -> tuple[Tensor, Tensor]:
    """Weights that give both sides the same shares of prologues and of each action.

    A discriminator will not do here. A slip repeats its view, so it would memorise those.
    """
    kinds = [(1 + t.actions[:, 0].long()) * ~is_prologue(t) for t in (real, simulated)]
    wanted, had = (kind.bincount(minlength=ACTIONS + 1) for kind in kinds)
    return (had > 0).float()[kinds[0]], (wanted / had)[kinds[1]]


class LevelModel(nn.Module):
    """DynamicsModel's counterpart: it regresses a perturbation on the transition."""

    acts_at_reset: Tensor

    def __init__(self, data: Transitions, acts_at_reset: Sequence[bool]) -> None:
        super().__init__()
        self.register_buffer("acts_at_reset", torch.tensor(acts_at_reset))
        self.network = ViewNetwork.of_transitions(data, True, _HIDDEN, len(acts_at_reset))

    def _predict(self, transitions: Transitions) -> Tensor:
        prologue = is_prologue(transitions)[:, None]
        return self.network(transition_features(transitions, True)) * (
            prologue == self.acts_at_reset
        )

    def loss(self, transitions: Transitions, centres: Tensor, offsets: Tensor) -> Tensor:
        perturbed = offsets.any(dim=1)
        targets = offsets[perturbed] / offsets[perturbed].square().mean(dim=0).sqrt()
        return (self._predict(transitions.take(perturbed)) - targets).square().mean()

    @torch.no_grad()
    def statistics(self, transitions: Transitions, centre: Tensor, widths: Tensor) -> Tensor:
        chunks = (slice(first, first + _CHUNK) for first in range(0, transitions.rows, _CHUNK))
        return _GAIN * torch.cat([self._predict(transitions.take(rows)) for rows in chunks])
