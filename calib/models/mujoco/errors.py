"""Keeping MuJoCo's warnings and errors from reaching users raw."""

from collections.abc import Iterator
from contextlib import contextmanager

import mujoco
from mujoco.batch import SimulationError

from calib.core.errors import InputError


@contextmanager
def quiet_mujoco() -> Iterator[None]:
    """Keep warnings off the terminal and out of MUJOCO_LOG.TXT, and make errors InputErrors."""
    saved, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_file = quiet.logto_console = False
    quiet.set()
    try:
        yield
    except (mujoco.FatalError, SimulationError) as error:
        raise InputError(
            f"MuJoCo cannot simulate this model: {' '.join(str(error).split()).rstrip('.')}. "
            "Correct the model, or hold the parameter that causes this with --fix."
        ) from error
    finally:
        saved.set()
