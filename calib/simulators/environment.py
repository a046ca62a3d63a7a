"""Gymnasium's own MuJoCo environments, running on a calibrated model."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import mujoco
from gymnasium.envs.registration import load_env_creator

from calib.simulators.tasks import Task


def make_gymnasium_env(task: Task, model_xml: str, **kwargs: Any) -> gymnasium.Env:
    """The task's environment with its usual wrappers. `kwargs` go to `gymnasium.make`."""
    spec = replace(
        gymnasium.spec(task.id),
        entry_point=f"{__name__}:calibrated_env",
        kwargs={"env_id": task.id, "model_xml": model_xml, **task.options},
    )
    return gymnasium.make(spec, **kwargs)


def calibrated_env(env_id: str, model_xml: str, **kwargs: Any) -> gymnasium.Env:
    """A subclass is needed because most v4 environments take no model file."""
    stock_class: Any = load_env_creator(str(gymnasium.spec(env_id).entry_point))

    class CalibratedEnv(stock_class):
        def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
            model = mujoco.MjModel.from_xml_string(model_xml)
            frame = model.vis.global_
            frame.offwidth = max(frame.offwidth, self.width)
            frame.offheight = max(frame.offheight, self.height)
            return model, mujoco.MjData(model)

        def __reduce__(self) -> tuple[Any, ...]:
            # The stock class would be rebuilt from its arguments, on the stock model.
            return partial(calibrated_env, env_id, model_xml, **kwargs), ()

    return CalibratedEnv(**kwargs)
