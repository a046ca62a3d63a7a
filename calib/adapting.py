"""`calib adapt`: GARAT's outer loop against a live target."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from calib import runs
from calib.agents.config import LearnConfig
from calib.collecting import record, write_columns
from calib.config import FitConfig
from calib.datasets.sources import load_dataset
from calib.errors import InputError
from calib.files import as_yaml, staged, write_yaml
from calib.fitting import fit
from calib.options import check_range, from_options, parse_values
from calib.policies.stored import POLICY_FILE, StoredPolicy, load_policy
from calib.simulators.black_box import EnvironmentBatch, task_of
from calib.simulators.catalogue import build_world, typed_task
from calib.teaching import learn

_SETTINGS = "adapt.yaml"


@dataclass(frozen=True)
class Turn:
    folder: Path  # holds log.hdf5, run/ and agent/
    logged_return: float  # in the target, of the policy before this turn, with its exploration
    verdict: str
    policy: StoredPolicy  # after this turn


def adapt(
    policy: str | os.PathLike[str],
    env: str,
    out: runs.Run,
    target: str | gymnasium.Env | None = None,
    values: Mapping[str, float] | str | None = None,
    turns: int = 2,
    transitions: int = 2500,
    steps: int = 400_000,
    algo: str = "ppo",
    seed: int = 0,
    threads: int = 0,
    **fit_options: Any,
) -> list[Turn]:
    """In each turn, record the policy in the target, ground `env` on every log, and train on.

    The target is a live environment, or an id (by default `env`) with parameters at `values`.
    Further options go to `calib.fit`. A repeated call skips what `out` already holds.
    """
    check_range("turns", turns, 1, 1000)
    check_range("transitions", transitions, 100, 10_000_000)
    values, task, out = parse_values(values, "--set"), typed_task(env), Path(out)
    fit_options = {"backend": "garat", "env": env, "seed": seed, "threads": threads} | fit_options
    learn_options = {"algo": algo, "steps": steps, "seed": seed, "threads": threads}
    from_options(FitConfig, fit_options)  # so that a bad setting costs no recording
    from_options(LearnConfig, learn_options)
    actor = load_policy(policy).for_task(task)
    if isinstance(target, gymnasium.Env):
        if values:
            raise InputError("values change a target that is named by its id, and not a live one.")
        target_task = task_of(target, "the target")
        simulator = EnvironmentBatch([target], target_task)
    else:
        target_task = typed_task(target or env)
        simulator = build_world(target_task, fix=values, threads=threads).simulator(1)
    actor.for_task(target_task)
    named = target if isinstance(target, str | None) else "live"
    settings = {"policy": str(Path(policy).resolve()), "target": named, "set": values}
    _claim(
        out, settings | {"transitions": transitions, **fit_options, **learn_options, "threads": 0}
    )

    done: list[Turn] = []
    for number in range(1, turns + 1):
        folder = out / str(number)
        if not (folder / "log.hdf5").exists():
            with staged(folder / "log.hdf5") as draft:
                rng = np.random.default_rng([seed, number])
                columns = record(simulator, target_task, transitions, actor, rng)
                write_columns(draft, "d4rl", columns, task)
        if not (folder / "run" / runs.RESULT).exists():
            logs = [out / str(earlier + 1) / "log.hdf5" for earlier in range(number)]
            fit(logs, folder / "run", policy=str(policy), **fit_options)
        actor = learn(folder / "run", folder / "agent", policy=str(policy), **learn_options)
        policy, verdict = folder / "agent" / POLICY_FILE, runs.load(folder / "run").verdict
        done.append(Turn(folder, _mean_return(folder / "log.hdf5"), verdict, actor))
    return done


def _claim(out: Path, settings: dict[str, Any]) -> None:
    if (out / _SETTINGS).is_file():
        if (out / _SETTINGS).read_bytes() != as_yaml(settings).encode():
            raise InputError(f"{out} was begun with other settings. Choose another with --out.")
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"The output folder {out} is not empty. Choose another with --out.")
    write_yaml(out / _SETTINGS, settings)


def _mean_return(log: Path) -> float:
    """The last episode was cut short, so it counts only if it is the only one."""
    episodes = load_dataset(log)
    returns = np.bincount(episodes.episode_ids, episodes.rewards)
    return float(returns[: max(len(returns) - 1, 1)].mean())
