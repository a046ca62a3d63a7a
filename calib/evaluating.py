"""`calib evaluate`: a policy's return in a simulator."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calib.calibration import Calibration
from calib.errors import InputError
from calib.options import check_range, parse_values
from calib.policies.stored import load_policy
from calib.progress import progress_bar
from calib.runs import Run, load
from calib.simulators.catalogue import build_world, typed_task
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.video import check_video, write_video
from calib.simulators.world import World

Actor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    env: str
    returns: list[float]
    lengths: list[int]
    mean: float
    std: float  # between episodes
    d4rl_score: float | None  # 0 for D4RL's random policy and 100 for its expert


def evaluate(
    policy: str | os.PathLike[str] | Actor,
    env: str | None = None,
    run: Run | Calibration | None = None,
    values: Mapping[str, float] | str | None = None,
    engine: str | None = None,
    episodes: int = 32,
    seed: int = 0,
    video: str | os.PathLike[str] | None = None,
    threads: int = 0,
) -> Evaluation:
    """Run the policy's most likely actions in `env`, or in the simulator of `run`.

    `values` changes parameters of either. A callable is given a batch of observations.
    """
    check_range("episodes", episodes, 1, 10_000)
    check_range("seed", seed, 0, 2**32 - 1)
    check_range("threads", threads, 0, 1024)
    world = _world(env, run, parse_values(values, "--set"), engine, threads)
    rng, most = np.random.default_rng(seed), world.most_simulations
    actor: Any = policy if callable(policy) else load_policy(policy)
    if hasattr(actor, "for_task"):
        actor = actor.for_task(world.task)
        if world.task.action_choices:  # with part of a level in view, its likeliest actions loop
            actor = partial(actor, rng=rng)
    if video:
        if not isinstance(world, MujocoWorld):
            raise InputError(f"--video draws MuJoCo models only, and not {world.task.id}.")
        check_video(Path(video))
    states: list[np.ndarray] = []
    batches = [
        _play(world, actor, min(most, episodes - done), rng, states if video else None)
        for done in range(0, episodes, most)
    ]
    returns, lengths = map(np.concatenate, zip(*batches, strict=True))
    if video and isinstance(world, MujocoWorld):
        write_video(Path(video), world, states)
    mean, score = float(returns.mean()), None
    if world.task.d4rl_returns:
        random, expert = world.task.d4rl_returns
        score = 100 * (mean - random) / (expert - random)
    spread = float(returns.std())
    return Evaluation(world.task.id, returns.tolist(), lengths.tolist(), mean, spread, score)


def _world(
    env: str | None,
    run: Run | Calibration | None,
    values: dict[str, float],
    engine: str | None,
    threads: int,
) -> World:
    if env and run is None:
        return build_world(typed_task(env), engine or "current", fix=values, threads=threads)
    if env or run is None:
        raise InputError("Say where to evaluate with either --env ID or --run FOLDER.")
    fitted = load(run)
    fitted.require_reward()
    if not values and not engine:
        return fitted.world(threads=threads)
    values = fitted.values | values
    world = build_world(fitted.task, engine or fitted.engine, fix=values, threads=threads)
    return replace(world, transformer=fitted.transformer)


def _play(
    world: World,
    actor: Actor,
    episodes: int,
    rng: np.random.Generator,
    states: list[np.ndarray] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's return and length. The first one's states are added to `states`.

    A simulation plays one episode only: counting further ones would favour the short.
    """
    task, simulator = world.task, world.simulator(episodes)
    observations, playing = simulator.reset(rng), np.ones(episodes, bool)
    returns, lengths = np.zeros(episodes), np.zeros(episodes, int)
    with progress_bar("Evaluating", task.max_episode_steps, " steps") as bar:
        while playing.any() and lengths.max() < task.max_episode_steps:
            if states is not None and playing[0]:
                states.append(simulator.states[0])
            actions = np.asarray(actor(observations))
            if actions.shape != (episodes, *task.action_shape) or not np.isfinite(actions).all():
                raise InputError(
                    f"For {episodes} observations of {task.id}, a policy must give finite actions "
                    f"of shape {(episodes, *task.action_shape)}. This one gave {actions.shape}."
                )
            observations, rewards, terminated, truncated = simulator.step(actions)
            returns += np.where(playing, rewards, 0)
            lengths += playing
            playing &= ~(terminated | truncated)
            bar.update()
    return returns, lengths
