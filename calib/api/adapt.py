"""`calib adapt`: GARAT's outer loop against a live target."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import yaml

from calib.agents.config import LearnConfig
from calib.api.collect import write_columns
from calib.api.fit import fit
from calib.api.learn import learn
from calib.core.errors import InputError
from calib.core.files import read_yaml, staged, write_yaml
from calib.core.options import check_range, from_options, parse_values
from calib.core.resuming import check_resumable, refusal
from calib.datasets.sources import load_dataset
from calib.grounding.config import AdaptConfig
from calib.models.black_box import task_of
from calib.models.catalogue import build_model, typed_task
from calib.models.mujoco.task import MujocoTask
from calib.models.task import Task
from calib.policies.stored import POLICY_FILE, StoredPolicy, load_policy, save_policy
from calib.problems.backends import choose_backend
from calib.problems.config import FitConfig
from calib.problems.idle_options import refuse_idle_options
from calib.runs.folder import RESULT, Run, load
from calib.simulators.black_box import EnvironmentBatch
from calib.simulators.factory import make_simulator
from calib.simulators.recording import record

_SETTINGS, _LOG = "adapt.yaml", "log.hdf5"


@dataclass(frozen=True)
class Turn:
    folder: Path  # holds log.hdf5, run/ and agent/
    logged_return: float  # of the trial of the policy before this turn
    verdict: str
    policy: StoredPolicy  # after this turn
    trial_return: float  # of that policy


def adapt(
    policy: str | os.PathLike[str],
    env: str,
    out: Run,
    target: str | gymnasium.Env | None = None,
    values: Mapping[str, float] | str | None = None,
    turns: int = AdaptConfig.turns,
    transitions: int = AdaptConfig.transitions,
    steps: int = AdaptConfig.steps,
    algo: str = AdaptConfig.algo,
    seed: int = AdaptConfig.seed,
    threads: int = AdaptConfig.threads,
    **fit_options: Any,
) -> list[Turn]:
    """In each turn, record the policy in the target, ground `env` on every log, and train on.

    Each log begins with a trial episode, and the policy with the best one is saved in `out`.
    The target is a live environment, or an id (by default `env`) with parameters at `values`.
    Further options go to `calib.fit`. A repeated call skips what `out` already holds.
    """
    check_range("turns", turns, 1, 1000)
    check_range("transitions", transitions, 100, 10_000_000)
    values, task, out = parse_values(values, "--set"), typed_task(env), Path(out)
    fit_options = {"backend": "garat", "env": env, "seed": seed, "threads": threads, **fit_options}
    learn_options = {"algo": algo, "steps": steps, "seed": seed, "threads": threads}
    backend = _backend(task, fit_options)  # so that a bad setting costs no recording
    from_options(LearnConfig, learn_options)
    actor = load_policy(policy).for_task(task)
    if isinstance(target, gymnasium.Env):
        if values:
            raise InputError("values change a target that is named by its id, and not a live one.")
        target_task = task_of(target, "the target")
        simulator = EnvironmentBatch([target], target_task)
    else:
        target_task = typed_task(target or env)
        simulator = make_simulator(build_model(target_task, fix=values, threads=threads), 1)
    actor.for_task(target_task)
    named = target if isinstance(target, str | None) else "live"
    settings = {"policy": str(Path(policy).resolve()), "target": named, "set": values}
    _claim(
        out, settings | {"transitions": transitions, **fit_options, **learn_options, "threads": 0}
    )

    def try_out(actor: StoredPolicy, number: int) -> float:
        log, length = out / str(number) / _LOG, transitions
        if number > turns:  # nothing more is grounded, so the trial is enough
            log, length = out / f"trial-{turns}.hdf5", min(length, target_task.max_episode_steps)
        if not log.exists():
            with staged(log) as draft:
                rng = np.random.default_rng([seed, number])
                columns = record(simulator, target_task, length, actor, rng, trial=True)
                write_columns(draft, "d4rl", columns, task)
        return _first_return(log)

    done: list[Turn] = []
    trials = [(try_out(actor, 1), actor)]
    for number in range(1, turns + 1):
        folder = out / str(number)
        if not (folder / "run" / RESULT).exists():
            logs = [out / str(earlier + 1) / _LOG for earlier in range(number)]
            behaviour = None if backend == "replay" else str(policy)
            fit(logs, folder / "run", policy=behaviour, **fit_options)
        actor = learn(folder / "run", folder / "agent", policy=str(policy), **learn_options)
        policy, verdict = folder / "agent" / POLICY_FILE, load(folder / "run").verdict
        trials.append((try_out(actor, number + 1), actor))
        done.append(Turn(folder, trials[-2][0], verdict, actor, trials[-1][0]))
    save_policy(max(reversed(trials), key=lambda trial: trial[0])[1], out / POLICY_FILE)
    return done


def _backend(task: Task, fit_options: dict[str, Any]) -> str:
    """The one that each turn's fit will use, once its settings have been checked."""
    config = from_options(FitConfig, fit_options)
    other = None if isinstance(task, MujocoTask) else task
    backend = choose_backend(None, other, config)
    refuse_idle_options(config, backend, other)
    return backend


def _claim(out: Path, settings: dict[str, Any]) -> None:
    if out.is_file():
        raise refusal(out, "is a file")
    present = [path.name for path in out.iterdir()] if out.exists() else []
    check_resumable(out, _SETTINGS, read_yaml, yaml.safe_load(yaml.safe_dump(settings)), present)
    write_yaml(out / _SETTINGS, settings)


def _first_return(log: Path) -> float:
    episodes = load_dataset(log)
    return float(np.bincount(episodes.episode_ids, episodes.rewards)[0])
