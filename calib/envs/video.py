"""Drawing states as a video."""

import importlib.util
import warnings
from collections.abc import Sequence
from pathlib import Path

import mujoco
import numpy as np

from calib.core.errors import InputError
from calib.core.files import staged
from calib.core.progress import progress_bar
from calib.models.mujoco.model import MujocoModel

_HEIGHT, _WIDTH = 368, 480  # multiples of 16, which video codecs want
_FRAME_SECONDS = 0.04  # roughly; a frame is a whole number of control steps


def check_video(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"No video format suits {path}. End its name in .gif or .mp4.")
    if path.suffix.lower() == ".mp4" and not importlib.util.find_spec("imageio_ffmpeg"):
        raise InputError("An .mp4 needs FFmpeg. Run `pip install imageio-ffmpeg`, or use .gif.")
    if path.exists():
        raise InputError(f"{path} already exists. Choose another --video, or delete it first.")


def write_video(path: Path, model: MujocoModel, states: Sequence[np.ndarray]) -> None:
    import imageio.v2 as imageio

    compiled = model.compile()
    data, period = mujoco.MjData(compiled), compiled.opt.timestep * model.task.frame_skip
    stride = max(round(_FRAME_SECONDS / period), 1)
    seconds, shown = stride * period, states[::stride]
    timing = {"fps": 1 / seconds} if path.suffix.lower() == ".mp4" else {"duration": 1000 * seconds}
    camera = mujoco.mj_name2id(compiled, mujoco.mjtObj.mjOBJ_CAMERA, "track")  # -1 is the free one
    with (
        _renderer(compiled) as renderer,
        staged(path) as draft,
        imageio.get_writer(draft, **timing) as writer,
        progress_bar("Drawing", len(shown), " frames") as bar,
    ):
        for state in shown:
            data.qpos[:] = state[: compiled.nq]
            mujoco.mj_forward(compiled, data)
            renderer.update_scene(data, camera)
            writer.append_data(renderer.render())
            bar.update()


def _renderer(model: mujoco.MjModel) -> mujoco.Renderer:
    try:
        with warnings.catch_warnings(action="ignore"):
            return mujoco.Renderer(model, _HEIGHT, _WIDTH)
    except (mujoco.FatalError, RuntimeError, ImportError, AttributeError) as error:
        raise InputError(
            "MuJoCo cannot draw here. With no screen, set MUJOCO_GL=egl (a GPU) or "
            f"MUJOCO_GL=osmesa (install libosmesa6). It said: {error}"
        ) from error
