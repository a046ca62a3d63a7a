"""Gymnasium's own MuJoCo environments, running on a calibrated model."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator

from calib.models.catalogue import restore_model
from calib.models.distribution import ClippedGaussian
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.task_ids import find_task


def make_gymnasium_env(
    model: MujocoModel, distribution: ClippedGaussian | None = None, **kwargs: Any
) -> gymnasium.Env:
    """The task's environment with its usual wrappers. `kwargs` go to `gymnasium.make`.

    With a distribution, each episode runs under parameters drawn from it.
    """
    # Plain values, so that the spec can be saved as JSON, as Minari does.
    physics = {
        "engine": model.engine,
        "fixed": dict(model.fixed),
        "model_xml": model.model_xml,
        "distribution": distribution and asdict(distribution),
    }
    spec = replace(
        gymnasium.spec(model.task.id),
        entry_point=f"{__name__}:calibrated_env",
        kwargs={"env_id": model.task.id, "physics": physics, **model.task.options},
    )
    return gymnasium.make(spec, **kwargs)


def calibrated_env(env_id: str, physics: dict[str, Any], **kwargs: Any) -> gymnasium.Env:
    """Stored environment specs name this function, and hold its arguments.

    A subclass is needed because most v4 environments take no model file.
    """
    distribution = physics["distribution"] and ClippedGaussian(**physics["distribution"])
    task = find_task(env_id, kwargs, strict=False)
    model: Any = restore_model(
        task, physics["engine"], physics["model_xml"], physics["fixed"], distribution
    )
    stock_class: Any = load_env_creator(str(gymnasium.spec(env_id).entry_point))

    class CalibratedEnv(stock_class):
        def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
            compiled = model.compile()
            frame = compiled.vis.global_
            frame.offwidth = max(frame.offwidth, self.width)
            frame.offheight = max(frame.offheight, self.height)
            return compiled, mujoco.MjData(compiled)

        def reset_model(self) -> np.ndarray:
            if distribution:
                model.write(self.model, distribution.draw(self.np_random, 1)[0])
            return super().reset_model()

        def __reduce__(self) -> tuple[Any, ...]:
            # The stock class would be rebuilt from its arguments, on the stock model.
            return partial(calibrated_env, env_id, physics, **kwargs), ()

    return CalibratedEnv(**kwargs)
