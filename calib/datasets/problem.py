"""What a backend is given."""

from dataclasses import dataclass

from calib.datasets.audit import Audit
from calib.simulators.world import World


@dataclass(frozen=True)
class Problem:
    world: World
    training: Audit
    held_out: Audit  # for validation only
