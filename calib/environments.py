"""A calibration as an environment, for any RL library."""

from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.vector import AutoresetMode

from calib.calibration import Calibration
from calib.errors import InputError
from calib.options import check_range
from calib.runs import Run, load
from calib.simulators.distribution import ClippedGaussian
from calib.simulators.objective import Reward, SingleEnv, Termination, WithObjective
from calib.simulators.vector import MOST_SIMULATIONS, BatchedEnv
from calib.simulators.wrappers import TransformedActions

if TYPE_CHECKING:
    from calib.agents.adapter import Sb3Env


def make_env(run: Run | Calibration, randomise: bool = False, **kwargs: Any) -> gymnasium.Env:
    """Gymnasium's own environment, calibrated. `kwargs` go to `gymnasium.make`.

    With `randomise`, each episode runs under parameters drawn from the fitted distribution. For
    your own robot, `kwargs` are `reward`, `terminated` and `max_episode_steps`.
    """
    calibration = load(run)
    if calibration.robot:
        return SingleEnv(
            make_vec_env(calibration, 1, randomise, 1, AutoresetMode.DISABLED, **kwargs)
        )
    if "reward" in kwargs or "terminated" in kwargs:
        raise InputError(
            f"{calibration.env} has its own reward. Change it with a Gymnasium wrapper."
        )
    world = calibration.world()
    env = world.environment(_distribution(calibration, randomise), **kwargs)
    if not world.transformer:
        return env
    doubt = calibration.doubt if randomise else None
    return TransformedActions(env, world.task, world.transformer, doubt)


def _distribution(calibration: Calibration, randomise: bool) -> ClippedGaussian | None:
    return calibration.distribution if randomise and calibration.parameters else None


def make_vec_env(
    run: Run | Calibration,
    n: int,
    randomise: bool = False,
    threads: int = 0,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    reward: Reward | None = None,
    terminated: Termination | None = None,
) -> BatchedEnv:
    """`n` simulations in one batch, on `threads` threads (0 means every core).

    `reward(observation, action, next_observation)` and `terminated(next_observation)` are for your
    own robot, which otherwise earns nothing and never terminates.
    """
    check_range("n", n, 1, MOST_SIMULATIONS)
    check_range("threads", threads, 0, 1024)
    calibration = load(run)
    world, distribution = (
        calibration.world(randomise, threads),
        _distribution(calibration, randomise),
    )
    simulator = world.simulator(n)
    if reward or terminated:
        simulator = WithObjective(simulator, reward, terminated)
    return BatchedEnv(simulator, world.task, distribution, autoreset_mode, max_episode_steps)


def make_sb3_env(run: Run | Calibration, n: int, **kwargs: Any) -> Sb3Env:
    """`make_vec_env` behind Stable-Baselines3's own interface."""
    from calib.agents.adapter import Sb3Env  # PyTorch takes seconds to import

    return Sb3Env(make_vec_env(run, n, autoreset_mode=AutoresetMode.SAME_STEP, **kwargs))
