"""`calib learn`: from a run folder to a trained policy."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from gymnasium.vector import AutoresetMode

from calib.agents.config import LearnConfig
from calib.calibration import Calibration
from calib.environments import make_vec_env
from calib.options import from_options
from calib.policies.stored import MlpPolicy
from calib.runs import Run, load


def learn(run: Run | Calibration, out: Run | None = None, **options: Any) -> MlpPolicy:
    """Train an agent in the calibrated simulator. With `out`, save it, or continue from there.

    The options are LearnConfig's fields, which are also the flags of `calib learn`.
    """
    config, calibration = from_options(LearnConfig, options), load(run)

    from calib.agents.folder import AgentFolder  # PyTorch takes seconds to import
    from calib.agents.training import train

    source = None if isinstance(run, Calibration) else str(Path(run).expanduser().resolve())
    settings = {"run": source, **asdict(config), "steps": config.total_steps}
    folder = None if out is None else AgentFolder(Path(out), settings, calibration.model_xml)
    make_env = partial(
        make_vec_env,
        calibration,
        randomise=config.randomise,
        threads=config.threads,
        autoreset_mode=AutoresetMode.SAME_STEP,
    )
    return train(make_env, config, folder)[0]
