"""`calib learn`: from a run folder to a trained policy."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from gymnasium.vector import AutoresetMode

from calib.agents.config import LearnConfig
from calib.calibration import Calibration
from calib.errors import InputError
from calib.options import from_options
from calib.policies.stored import StoredPolicy
from calib.runs import Run, load
from calib.simulators.catalogue import build_world, typed_task
from calib.simulators.vector import BatchedEnv


def learn(
    run: Run | Calibration | None = None, out: Run | None = None, **options: Any
) -> StoredPolicy:
    """Train an agent in the calibrated simulator. With `out`, save it, or continue from there.

    The options are LearnConfig's fields, which are also the flags of `calib learn`.
    """
    config, distribution = from_options(LearnConfig, options), None
    if bool(config.env) == (run is not None):
        raise InputError("Say where to train with either a run folder or --env ID.")
    if run is None:
        world = build_world(typed_task(config.env), threads=config.threads)
        identity = world.task.id
    else:
        calibration = load(run)
        calibration.require_reward()
        world, identity = calibration.world(config.randomise, config.threads), calibration.identity
        distribution = calibration.distribution if world.free else None

    from calib.agents.folder import AgentFolder  # PyTorch takes seconds to import
    from calib.agents.training import train

    def make_env(size: int) -> BatchedEnv:
        return BatchedEnv(world.simulator(size), world.task, distribution, AutoresetMode.SAME_STEP)

    source = None if isinstance(run, Calibration | None) else str(Path(run).expanduser().resolve())
    settings = {"run": source, **asdict(config), "steps": config.total_steps}
    folder = None if out is None else AgentFolder(Path(out), settings, identity)
    return train(make_env, config, folder)[0]
