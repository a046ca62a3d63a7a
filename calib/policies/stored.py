"""Gaussian MLP policies as plain arrays. They run on NumPy and load no pickle."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import h5py
import numpy as np

from calib.core.errors import InputError
from calib.core.files import UNREADABLE, cause_of, staged
from calib.datasets.d4rl import POLICY_GROUP
from calib.models.actions import UNLIMITED, ActionBounds
from calib.models.task import Task

type Layer = tuple[np.ndarray, np.ndarray]  # weights (inputs, outputs), and biases
POLICY_FILE = "policy.npz"  # in an agent's folder
CHECKPOINT_KEY = "policy"  # where a Lightning checkpoint holds these arrays
VIEW_KEY = "view_shape"  # only a MiniGrid policy's arrays have it
_LOG_STD_LIMITS = (-20.0, 2.0)  # SAC's, as in Stable-Baselines3
_REMEDY = (
    "Give a folder from `calib learn`, an npz file of MLP weights, a checkpoint of a policy, or a "
    "D4RL medium or expert file."
)
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}


class StoredPolicy(Protocol):
    def __call__(self, observations: Any, rng: np.random.Generator | None = None) -> np.ndarray: ...
    def for_task(self, task: Task) -> Self: ...
    def reads_past(self, columns: int) -> bool: ...
    def to_arrays(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class MlpPolicy:
    """action = squash(mean + exp(log_std) * noise), both read off the last hidden layer."""

    hidden: tuple[Layer, ...]
    mean: Layer
    log_std: Layer
    activation: str
    squash: ActionBounds | None  # a tanh maps actions into this, if it is given
    obs_mean: np.ndarray
    obs_std: np.ndarray
    log_std_range: tuple[float, ...] = ()  # a tanh maps the log std into this, if it is given
    obs_limit: float = math.inf  # scaled observations are clipped to this
    bounds: ActionBounds = UNLIMITED  # actions are clipped to this

    def __call__(
        self, observations: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The most likely action for each observation, or a sample if `rng` is given."""
        if np.shape(observations)[-1:] != self.obs_mean.shape:
            raise InputError(
                f"The policy takes {len(self.obs_mean)} observation columns but was given shape "
                f"{np.shape(observations)}. Use a policy trained for this environment."
            )
        x = self.scaled(observations)
        for weights, biases in self.hidden:
            x = _ACTIVATIONS[self.activation](x @ weights + biases)
        actions = x @ self.mean[0] + self.mean[1]
        if rng is not None:
            log_std = x @ self.log_std[0] + self.log_std[1]
            if self.log_std_range:
                low, high = self.log_std_range
                log_std = low + (high - low) * (np.tanh(log_std) + 1) / 2
            std = np.exp(log_std.clip(*_LOG_STD_LIMITS))
            actions = actions + std * rng.standard_normal(actions.shape)
        if self.squash:
            actions = self.squash.from_unit(np.tanh(actions))
        return self.bounds.clip(actions)

    def scaled(self, observations: np.ndarray) -> np.ndarray:
        x = ((observations - self.obs_mean) / self.obs_std).astype(np.float32)
        return x.clip(-self.obs_limit, self.obs_limit)

    def reads_past(self, columns: int) -> bool:
        """Whether any observation column after the first `columns` affects an action."""
        return bool(self.hidden[0][0][columns:].any())

    def for_task(self, task: Task) -> MlpPolicy:
        """This policy on the task's observations, or an error if it is for another task."""
        inputs, outputs, state = len(self.obs_mean), len(self.mean[1]), task.observed_state_size
        may_differ = task.force_size > 0 and inputs >= state
        if (
            task.action_choices
            or outputs != task.action_size
            or not (inputs == task.observation_size or may_differ)
        ):
            raise InputError(
                f"The policy maps {inputs} observations to {outputs} actions, but {task.id} has "
                f"{task.observation_size} and {task.action_size}. Use a policy for {task.id}."
            )
        policy = replace(self, bounds=self.bounds.within(task.action_bounds))
        if inputs == task.observation_size:
            return policy
        # Contact forces are laid out otherwise: feed the policy zeros for them, as mujoco-py did.
        (weights, biases), extra = self.hidden[0], task.observation_size - state
        zeros = (-self.obs_mean / self.obs_std).clip(-self.obs_limit, self.obs_limit)
        biases = biases + zeros[state:] @ weights[state:]
        first = (np.pad(weights[:state], ((0, extra), (0, 0))), biases.astype(np.float32))
        return replace(
            policy,
            hidden=(first, *self.hidden[1:]),
            obs_mean=np.pad(self.obs_mean[:state], (0, extra)),
            obs_std=np.pad(self.obs_std[:state], (0, extra), constant_values=1),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"W_log_std": self.log_std[0], "b_log_std": self.log_std[1]}
        for index, layer in enumerate((*self.hidden, self.mean)):
            arrays[f"W{index}"], arrays[f"b{index}"] = layer
        settings = {
            "activation": self.activation,
            "squash": self.squash.to_limit() if self.squash else 0.0,
            "obs_mean": self.obs_mean,
            "obs_std": self.obs_std,
            "log_std_range": self.log_std_range,
            "obs_limit": self.obs_limit,
            "action_limit": self.bounds.to_limit(),
        }
        return arrays | {name: np.asarray(value) for name, value in settings.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> MlpPolicy:
        """See docs/datasets.md for the keys."""

        def layer(suffix: object) -> Layer:
            weights, biases = arrays[f"W{suffix}"], arrays[f"b{suffix}"]
            return weights.astype(np.float32), biases.astype(np.float32).ravel()

        depth = sum(f"W{index}" in arrays for index in range(len(arrays)))
        *hidden, mean = (layer(index) for index in range(max(depth, 2)))
        sac_style, inputs = "W_log_std" in arrays, len(hidden[0][0])
        squash = arrays.get("squash", sac_style)
        policy = cls(
            hidden=tuple(hidden),
            mean=mean,
            log_std=layer("_log_std") if sac_style else (0 * mean[0], arrays["log_std"].ravel()),
            activation=str(arrays.get("activation", "relu" if sac_style else "tanh")),
            squash=ActionBounds.of(squash) if np.any(squash) else None,
            obs_mean=np.ravel(arrays.get("obs_mean", np.zeros(inputs))),
            obs_std=np.ravel(arrays.get("obs_std", np.ones(inputs))),
            log_std_range=tuple(np.ravel(arrays.get("log_std_range", ())).tolist()),
            obs_limit=float(arrays.get("obs_limit", math.inf)),
            bounds=ActionBounds.of(arrays.get("action_limit", math.inf)),
        )
        if not np.isfinite(policy(policy.obs_mean, np.random.default_rng(0))).all():
            raise ValueError("its actions are not finite")
        return policy


def load_policy(path: str | os.PathLike[str]) -> StoredPolicy:
    """A policy from `calib learn`'s folder, an npz file, a checkpoint, or a D4RL file."""
    path = Path(path).expanduser()
    if path.is_dir():
        path /= POLICY_FILE
    if not path.is_file():
        raise InputError(f"There is no policy at {path}. {_REMEDY}")
    try:
        if h5py.is_hdf5(path):
            return MlpPolicy.from_arrays(_d4rl_arrays(path))
        if path.suffix == ".ckpt":
            from calib.learning.devices import load_tensors  # PyTorch takes seconds to import

            return _from_arrays(arrays_of(load_tensors(path)[CHECKPOINT_KEY]))
        with np.load(path, allow_pickle=False) as archive:
            return _from_arrays(dict(archive))
    except UNREADABLE as error:
        raise InputError(f"{path} holds no usable policy ({cause_of(error)}). {_REMEDY}") from error


def _from_arrays(arrays: Mapping[str, np.ndarray]) -> StoredPolicy:
    if VIEW_KEY not in arrays:
        return MlpPolicy.from_arrays(arrays)

    from calib.policies.categorical import CategoricalPolicy  # it runs on PyTorch

    return CategoricalPolicy.from_arrays(arrays)


def save_policy(policy: StoredPolicy, path: Path) -> None:
    with staged(path) as draft:
        np.savez(draft, allow_pickle=False, **policy.to_arrays())


def to_tensors(policy: StoredPolicy) -> dict[str, Any]:
    """Tensors and text are what `torch.load(weights_only=True)` admits."""
    import torch

    arrays = policy.to_arrays().items()
    return {key: str(a) if a.dtype.kind == "U" else torch.tensor(a) for key, a in arrays}


def arrays_of(tensors: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {key: np.array(v) if isinstance(v, str) else v.numpy() for key, v in tensors.items()}


def _d4rl_arrays(path: Path) -> dict[str, np.ndarray]:
    layers = {"0": "fc0", "1": "fc1", "2": "last_fc", "_log_std": "last_fc_log_std"}
    arrays = {}
    with h5py.File(path, "r") as file:
        for suffix, name in layers.items():
            arrays[f"W{suffix}"] = file[POLICY_GROUP][name]["weight"][()].T
            arrays[f"b{suffix}"] = file[POLICY_GROUP][name]["bias"][()]
    return arrays
