"""Choosing among searches that differ only in their seed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from calib.designers.search import Oted


@dataclass(frozen=True)
class SearchResult:
    """Where a search ended: its designer's Gaussian over designs, and its score."""

    mean: np.ndarray
    covariance: np.ndarray
    log_ratio: float  # the discriminator's mean logit on fresh rollouts; 0 is a perfect match
    path: Sequence[list[float]] = ()  # the mean after each round

    @classmethod
    @torch.no_grad()
    def of(cls, search: Oted) -> SearchResult:
        q, (simulated, *_) = search.designer(), search.roll_out()
        log_ratio = float(search.discriminator(simulated.to(search.device)).mean())
        mean, covariance = (x.cpu().double().numpy() for x in (q.mean, q.covariance_matrix))
        if search.settings.reward == "standardised":
            # Such a reward never fades, so the designer circles the answer instead of stopping.
            later = np.array(search.path[len(search.path) // 2 :])
            mean = later.mean(axis=0)
            covariance = covariance + (later - mean).T @ (later - mean) / len(later)
        return cls(mean, covariance, log_ratio, search.path)

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> SearchResult:
        mean, covariance = np.array(content["mean"]), np.array(content["covariance"])
        return cls(mean, covariance, content["log_ratio"], content["path"])

    @property
    def deviation(self) -> float:
        return float(np.sqrt(np.diag(self.covariance)).mean())


def choose(candidates: Sequence[SearchResult], rule: str) -> int:
    if rule == "deviation":
        return int(np.argmin([candidate.deviation for candidate in candidates]))
    return int(np.argmax([candidate.log_ratio for candidate in candidates]))
