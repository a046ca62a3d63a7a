"""The action transformer that GARAT or GAT learns, as plain arrays."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calib.core.files import staged
from calib.models.task import Task
from calib.policies.stored import MlpPolicy


@dataclass(frozen=True)
class ActionTransformer:
    """keep * action + share * output, where each network maps (s, what came before) onward.

    GARAT has one network, whose output is a correction. GAT has a forward and an inverse model.
    """

    networks: tuple[MlpPolicy, ...]
    keep: float = 1.0
    share: float = 1.0

    def __call__(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        output = actions
        for network in self.networks:
            output = network(np.concatenate([observations, output], axis=-1))
        return self.keep * actions + self.share * output

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(a.tobytes() for a in self._arrays().values())).hexdigest()

    def check(self, task: Task) -> None:
        """For one that was read from a file."""
        if not np.isfinite(
            self(np.zeros(task.observed_state_size), np.zeros(task.action_size))
        ).all():
            raise ValueError("its actions are not finite")

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {"blend": np.array([self.keep, self.share])}
        for index, network in enumerate(self.networks):
            arrays |= {f"{index}.{key}": value for key, value in network.to_arrays().items()}
        return arrays

    def save(self, path: Path) -> None:
        with staged(path) as draft:
            np.savez(draft, allow_pickle=False, **self._arrays())

    @classmethod
    def load(cls, path: Path) -> ActionTransformer:
        parts: dict[str, dict[str, np.ndarray]] = {}
        with np.load(path, allow_pickle=False) as archive:
            for key, array in archive.items():
                part, _, name = key.rpartition(".")
                parts.setdefault(part, {})[name] = array
        keep, share = parts.pop("")["blend"].tolist()
        return cls(tuple(MlpPolicy.from_arrays(parts[part]) for part in sorted(parts)), keep, share)
