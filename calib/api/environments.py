"""A calibration as an environment, for any RL library."""

from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.vector import AutoresetMode

from calib.core.errors import InputError
from calib.core.options import check_range
from calib.envs.objective import Reward, Termination, WithObjective
from calib.envs.single import SingleEnv, make_registered_env
from calib.envs.vector import MOST_SIMULATIONS, BatchedEnv
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load
from calib.simulators.factory import make_simulator

if TYPE_CHECKING:
    from calib.envs.sb3 import Sb3Env


def make_env(run: Run | Calibration, randomise: bool = False, **kwargs: Any) -> gymnasium.Env:
    """Gymnasium's own environment, calibrated. `kwargs` go to `gymnasium.make`.

    With `randomise`, each episode runs under parameters drawn from the fitted distribution. For
    your own robot, `kwargs` are `reward`, `terminated` and `max_episode_steps`.
    """
    calibration = load(run)
    if not calibration.task.is_registered:
        return SingleEnv(
            make_vec_env(calibration, 1, randomise, 1, AutoresetMode.DISABLED, **kwargs)
        )
    if "reward" in kwargs or "terminated" in kwargs:
        raise InputError(
            f"{calibration.env} has its own reward. Change it with a Gymnasium wrapper."
        )
    return make_registered_env(calibration.model(randomise), calibration.draws(randomise), **kwargs)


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
    model, distribution = calibration.model(randomise, threads), calibration.draws(randomise)
    simulator = make_simulator(model, n)
    if reward or terminated:
        simulator = WithObjective(simulator, reward, terminated)
    return BatchedEnv(simulator, model.task, distribution, autoreset_mode, max_episode_steps)


def make_sb3_env(run: Run | Calibration, n: int, **kwargs: Any) -> Sb3Env:
    """`make_vec_env` behind Stable-Baselines3's own interface."""
    from calib.envs.sb3 import Sb3Env  # PyTorch takes seconds to import

    return Sb3Env(make_vec_env(run, n, autoreset_mode=AutoresetMode.SAME_STEP, **kwargs))
