"""Networks that read MiniGrid's views: a three-layer CNN for grey images, an MLP for symbols."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from calib.learning.batches import Transitions
from calib.learning.networks import mlp
from calib.models.grid.views import CODES, SIDE, SYMBOLIC_SHAPE

ACTIONS = 7  # all of MiniGrid's
_CHANNELS = (8, 16, 16)
_MID_GREY = 128  # dividing by it brings pixels to about unit size
_ONE_HOT = (torch.arange(256)[:, None] == torch.tensor(CODES[1:, 0])).float()  # by object code


def view_features(observations: Tensor) -> Tensor:
    """(rows, features), all zero for a view of nothing."""
    if observations.shape[1:] == SYMBOLIC_SHAPE:
        table = _ONE_HOT.to(observations.device)
        return nn.functional.embedding(observations[..., 0].int(), table).flatten(1)
    return observations.flatten(1) / _MID_GREY


def transition_features(transitions: Transitions, sees_successor: bool) -> Tensor:
    """The view, what changes in it, and the action."""
    frames = [view_features(transitions.observations)]
    if sees_successor:
        frames.append((view_features(transitions.next_observations) - frames[0]).abs())
    return torch.cat([*frames, one_hot(transitions.actions[:, 0].long(), ACTIONS)], dim=1)


class ViewNetwork(nn.Module):
    """Its input is the features of `frames` views, and then `extras` further columns."""

    def __init__(
        self, shape: Sequence[int], frames: int, extras: int, hidden: Sequence[int], outputs: int
    ) -> None:
        super().__init__()
        self.encoder: nn.Module = nn.Identity()
        self.columns = encoded = frames * SIDE**2 * _ONE_HOT.shape[1]
        if tuple(shape) != SYMBOLIC_SHAPE:
            (first, second, third), tile = _CHANNELS, shape[0] // SIDE
            self.encoder = nn.Sequential(
                nn.Unflatten(1, (frames, *shape)),
                *(nn.Conv2d(frames, first, tile, stride=tile), nn.ReLU()),
                *(nn.Conv2d(first, second, 2), nn.ReLU()),
                *(nn.Conv2d(second, third, 2), nn.ReLU()),
                nn.Flatten(),
            )
            self.columns, encoded = frames * math.prod(shape), third * (SIDE - 2) ** 2
        self.head = mlp(encoded + extras, hidden, outputs)

    @classmethod
    def of_transitions(
        cls, data: Transitions, sees_successor: bool, hidden: Sequence[int], outputs: int
    ) -> ViewNetwork:
        return cls(data.observations.shape[1:], 1 + sees_successor, ACTIONS, hidden, outputs)

    def forward(self, features: Tensor) -> Tensor:
        views, extras = features.tensor_split([self.columns], dim=1)
        return self.head(torch.cat([self.encoder(views), extras], dim=1))
