"""The one type that every dataset is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from calib.core.errors import InputError


@dataclass(frozen=True)
class Origin:
    """What a source says about itself. None of it is trusted without a check."""

    name: str
    format: str
    stored_rows: int = 0  # in the whole source, of which only a sample may have been read
    sampled: bool = False
    env_id: str | None = None
    env_options: Mapping[str, Any] = field(default_factory=dict)
    mujoco_release: str | None = None
    policy_file: str | None = None  # a file that holds the behaviour policy
    unlogged: tuple[int, ...] = ()  # entries of qvel that are only differences of positions
    stale_starts: bool = False  # an episode's first observation is the one before it


@dataclass(frozen=True)
class Episodes:
    """Transitions in order, one a row, with episodes back to back."""

    observations: np.ndarray  # (rows, observation size), or (rows, *image shape) uint8
    actions: np.ndarray  # (rows, action size)
    next_observations: np.ndarray
    terminals: np.ndarray  # (rows,) bool: the task ended here, as opposed to a time limit
    ends: np.ndarray  # (rows,) bool: the next row does not continue from this one
    origin: Origin
    rewards: np.ndarray | None = None
    logged_states: np.ndarray | None = None  # qpos and qvel before the action, from the infos
    condition_sets: np.ndarray | None = None  # (rows,) which of a robot's conditions held
    unmarked_ends: int = 0  # how many of the ends the source did not flag
    dropped_terminals: int = 0  # terminal rows that are absent, since no successor was stored

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def episode_ids(self) -> np.ndarray:
        return np.cumsum(self.ends) - self.ends

    @property
    def firsts(self) -> np.ndarray:
        """(rows,) bool: an episode begins here."""
        return np.append(True, self.ends[:-1])

    @property
    def ages(self) -> np.ndarray:
        """(rows,) how many steps of the episode came before."""
        rows = np.arange(len(self))
        return rows - np.maximum.accumulate(rows * self.firsts)

    @property
    def has_images(self) -> bool:
        return self.observations.ndim > 2

    @property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.episode_ids)

    @property
    def has_discrete_actions(self) -> bool:
        whole = (self.actions == np.abs(self.actions).round()).all()
        return bool(self.actions.shape[1] == 1 and whole and self.actions.any())

    @property
    def widths(self) -> str:
        observed, acted = "x".join(map(str, self.observations.shape[1:])), self.actions.shape[1]
        return f"{observed} observation and {acted} action columns"

    def keep(self, rows: np.ndarray) -> Episodes:
        """The rows where the mask is true. An episode ends wherever a row is cut out."""
        if rows.all():
            return self
        arrays: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
        arrays["ends"] = (self.ends | np.append(~rows[1:], True))[rows]
        return replace(self, **arrays)

    def _arrays(self) -> dict[str, np.ndarray]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def concatenate(parts: Sequence[Episodes]) -> Episodes:
    """Several datasets from one system as one. The first that names an environment speaks."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts:
        if part.widths != first.widths:
            raise InputError(
                f"{first.origin.name} has {first.widths} but {part.origin.name} has "
                f"{part.widths}. Give only datasets from one system together."
            )
    common = set.intersection(*(set(part._arrays()) for part in parts))
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in common}
    origin = replace(
        next((part.origin for part in parts if part.origin.env_id), first.origin),
        name=", ".join(part.origin.name for part in parts),
        stored_rows=sum(part.origin.stored_rows for part in parts),
        sampled=any(part.origin.sampled for part in parts),
        policy_file=None,  # no one policy recorded them all
    )
    return Episodes(
        origin=origin,
        unmarked_ends=sum(part.unmarked_ends for part in parts),
        dropped_terminals=sum(part.dropped_terminals for part in parts),
        **arrays,
    )
