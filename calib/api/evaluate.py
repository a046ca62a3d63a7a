"""`calib evaluate`: a policy's return in a simulator."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calib.core.errors import InputError
from calib.core.options import check_range, parse_values
from calib.core.progress import progress_bar
from calib.envs.video import check_video, write_video
from calib.models.catalogue import build_model, typed_task
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.policies.stored import load_policy
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load
from calib.simulators.factory import make_simulator
from calib.simulators.rollouts import roll_out

type Actor = Callable[[np.ndarray], np.ndarray]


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
    model = _model(env, run, parse_values(values, "--set"), engine, threads)
    rng, most = np.random.default_rng(seed), model.most_simulations
    actor: Any = policy if callable(policy) else load_policy(policy)
    if hasattr(actor, "for_task"):
        actor = actor.for_task(model.task)
        if model.task.action_choices:  # with part of a level in view, its likeliest actions loop
            actor = partial(actor, rng=rng)
    if video:
        if not isinstance(model, MujocoModel):
            raise InputError(f"--video draws MuJoCo models only, and not {model.task.id}.")
        check_video(Path(video))
    states: list[np.ndarray] = []
    batches = [
        _play(model, actor, min(most, episodes - done), rng, states if video else None)
        for done in range(0, episodes, most)
    ]
    returns, lengths = map(np.concatenate, zip(*batches, strict=True))
    if video and isinstance(model, MujocoModel):
        write_video(Path(video), model, states)
    mean, score = float(returns.mean()), None
    if model.task.d4rl_returns:
        random, expert = model.task.d4rl_returns
        score = 100 * (mean - random) / (expert - random)
    spread = float(returns.std())
    return Evaluation(model.task.id, returns.tolist(), lengths.tolist(), mean, spread, score)


def _model(
    env: str | None,
    run: Run | Calibration | None,
    values: dict[str, float],
    engine: str | None,
    threads: int,
) -> Model:
    if env and run is None:
        return build_model(typed_task(env), engine or "current", fix=values, threads=threads)
    if env or run is None:
        raise InputError("Say where to evaluate with either --env ID or --run FOLDER.")
    fitted = load(run)
    fitted.require_reward()
    return (fitted.changed(values, engine) if values or engine else fitted).model(threads=threads)


def _play(
    model: Model,
    actor: Actor,
    episodes: int,
    rng: np.random.Generator,
    states: list[np.ndarray] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each episode's return and length. The first one's states are added to `states`.

    A simulation plays one episode only: counting further ones would favour the short.
    """
    task, simulator = model.task, make_simulator(model, episodes)
    returns, lengths, playing = np.zeros(episodes), np.zeros(episodes, int), np.ones(episodes, bool)

    def act(observations: np.ndarray) -> np.ndarray:
        if states is not None and playing[0]:
            states.append(simulator.states[0])
        actions = np.asarray(actor(observations))
        if actions.shape != (episodes, *task.action_shape) or not np.isfinite(actions).all():
            raise InputError(
                f"For {episodes} observations of {task.id}, a policy must give finite actions "
                f"of shape {(episodes, *task.action_shape)}. This one gave {actions.shape}."
            )
        return actions

    begin, longest = partial(simulator.reset, rng), task.max_episode_steps
    with progress_bar("Evaluating", longest, " steps") as bar:
        for _, _, step, cut_short in roll_out(simulator, act, begin, longest, restart=False):
            returns += np.where(playing, step.rewards, 0)
            lengths += playing
            playing &= ~(step.terminated | cut_short)
            bar.update()
            if not playing.any():
                break
    return returns, lengths
