"""A grounding's progress, as tensors and plain values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from calib.core.files import reading, staged
from calib.learning.batches import Transitions
from calib.learning.devices import load_tensors
from calib.policies.stored import MlpPolicy, arrays_of, to_tensors


@dataclass
class GroundingProgress:
    networks: list[MlpPolicy] = field(default_factory=list)  # of the candidates so far
    rollouts: Transitions | None = None  # the simulator's own, where a surrogate will need them
    learners: dict[str, Any] = field(default_factory=dict)  # whatever else training goes on from

    def save(self, path: Path | None) -> None:
        if path:
            state = {
                "networks": [to_tensors(network) for network in self.networks],
                "rollouts": self.rollouts and list(self.rollouts),
                "learners": self.learners,
                "random": torch.get_rng_state(),
            }
            with staged(path) as draft:
                torch.save(state, draft)

    @classmethod
    def resume(cls, path: Path | None) -> GroundingProgress:
        """It is empty if nothing was saved. Otherwise PyTorch's generator is put back too."""
        if not (path and path.exists()):
            return cls()
        with reading(path, "Delete it to repeat that stage."):
            state = load_tensors(path)
            torch.set_rng_state(state["random"])
            networks = [MlpPolicy.from_arrays(arrays_of(tensors)) for tensors in state["networks"]]
            return cls(
                networks, state["rollouts"] and Transitions(*state["rollouts"]), state["learners"]
            )
