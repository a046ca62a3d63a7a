"""Fitting a small network to examples, and moving networks between PyTorch and plain arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from calib.core.progress import progress_bar
from calib.learning.networks import Standardise, mlp, numpy_layers, to_numpy
from calib.policies.stored import MlpPolicy

_BATCH, _RATE, _SNAPSHOTS = 256, 3e-3, 10
_HUBER_WIDTH = 0.1  # in deviations of a target; a heuristic
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def regress(
    inputs: Tensor, targets: Tensor, hidden: Sequence[int], updates: int, activation: str
) -> Iterator[MlpPolicy]:
    """Snapshots of a network as it learns. The Huber loss limits the weight of outliers."""
    scale_in, scale_out = Standardise(inputs), Standardise(targets)
    inputs, targets = scale_in(inputs), scale_out(targets)
    network = mlp(inputs.shape[1], hidden, targets.shape[1], _ACTIVATIONS[activation])
    optimiser = torch.optim.Adam(network.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    with progress_bar("Modelling", _SNAPSHOTS, " rounds") as bar:
        for _ in range(_SNAPSHOTS):
            for rows in torch.randint(len(inputs), (updates // _SNAPSHOTS, _BATCH)):
                optimiser.zero_grad()
                smooth_l1_loss(network(inputs[rows]), targets[rows], beta=_HUBER_WIDTH).backward()
                optimiser.step()
                schedule.step()
            *layers, (weights, biases) = numpy_layers(network)
            mean, std = to_numpy(scale_out.mean), to_numpy(scale_out.std)
            bar.update()
            yield MlpPolicy(
                hidden=tuple(layers),
                mean=(weights * std, biases * std + mean),
                log_std=(0 * weights, 0 * biases),
                activation=activation,
                squash=None,
                obs_mean=to_numpy(scale_in.mean),
                obs_std=to_numpy(scale_in.std),
                obs_limit=Standardise.CLIP,
            )


def network_of(policy: MlpPolicy) -> nn.Sequential:
    """From scaled observations to the policy's mean."""
    layers = [*policy.hidden, policy.mean]
    *hidden, outputs = (len(biases) for _, biases in layers)
    network = mlp(len(policy.obs_mean), hidden, outputs, _ACTIVATIONS[policy.activation])
    arrays = [array.T.ravel() for layer in layers for array in layer]
    nn.utils.vector_to_parameters(torch.tensor(np.concatenate(arrays)), network.parameters())
    return network


def with_network(policy: MlpPolicy, network: nn.Module) -> MlpPolicy:
    *hidden, mean = numpy_layers(network)
    return replace(policy, hidden=tuple(hidden), mean=mean)
