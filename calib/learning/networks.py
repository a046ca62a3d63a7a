"""Small building blocks."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn


def mlp(
    inputs: int, hidden: Sequence[int], outputs: int, activation: type[nn.Module] = nn.ReLU
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *hidden, outputs]):
        layers += [nn.Linear(before, after), activation()]
    return nn.Sequential(*layers[:-1])


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


def numpy_layers(network: nn.Module) -> list[tuple[np.ndarray, np.ndarray]]:
    """The weights, (inputs, outputs), and biases of each linear layer."""
    linear = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    return [(to_numpy(layer.weight.T), to_numpy(layer.bias)) for layer in linear]


def initialise_orthogonally(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight)
            nn.init.zeros_(layer.bias)


class Standardise(nn.Module):
    """Scales each column as `examples` would need for zero mean and unit deviation."""

    CLIP = 20.0  # standard deviations, so that a diverged simulation cannot dominate a batch
    _EPSILON = 1e-3  # a constant column has no deviation

    mean: Tensor
    std: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", examples.mean(dim=0))
        self.register_buffer("std", examples.std(dim=0) + self._EPSILON)

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-self.CLIP, self.CLIP)


def gradient_penalty(network: nn.Module, first: Tensor, second: Tensor) -> Tensor:
    """mean (|grad network| - 1)^2 at uniform mixtures of paired rows (Gulrajani et al., 2017)."""
    mixtures = torch.lerp(first, second, torch.rand_like(first[:, :1])).detach().requires_grad_()
    (gradients,) = torch.autograd.grad(network(mixtures).sum(), mixtures, create_graph=True)
    return (gradients.norm(dim=1) - 1).square().mean()
