"""Drawing a level as an episode's first transition, its prologue: from a blank view to the first.

Every parameter of a level generator then acts on transitions.
"""

import numpy as np
import torch
from torch import Tensor

from calib.datasets.log import Log
from calib.learning.batches import Transitions


def with_prologues(data: Log) -> Transitions:
    """The usable transitions, in order, with one before each episode for drawing its level."""
    steps, firsts = Transitions.of(data.episodes), np.flatnonzero(data.episodes.firsts)
    first = steps.take(torch.from_numpy(firsts))
    drawn = Transitions(*(0 * column for column in first))._replace(
        next_observations=first.observations
    )
    usable = np.flatnonzero(data.settable)
    joined = Transitions(
        *map(torch.cat, zip(drawn, steps.take(torch.from_numpy(usable)), strict=True))
    )
    return joined.take(torch.from_numpy(np.append(firsts, usable).argsort(kind="stable")))


def is_prologue(transitions: Transitions) -> Tensor:
    return ~transitions.observations.flatten(1).any(dim=1).bool()
