"""Gymnasium's own MuJoCo environments, running on a calibrated model."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator

from calib.simulators.distribution import ClippedGaussian
from calib.simulators.mujoco_world import MujocoWorld
from calib.simulators.task_ids import find_task


def make_gymnasium_env(
    world: MujocoWorld, distribution: ClippedGaussian | None = None, **kwargs: Any
) -> gymnasium.Env:
    """The task's environment with its usual wrappers. `kwargs` go to `gymnasium.make`.

    With a distribution, each episode runs under parameters drawn from it.
    """
    # Plain values, so that the spec can be saved as JSON, as Minari does.
    physics = {
        "engine": world.engine,
        "fixed": dict(world.fixed),
        "model_xml": world.model_xml,
        "distribution": distribution and asdict(distribution),
    }
    spec = replace(
        gymnasium.spec(world.task.id),
        entry_point=f"{__name__}:calibrated_env",
        kwargs={"env_id": world.task.id, "physics": physics, **world.task.options},
    )
    return gymnasium.make(spec, **kwargs)


def calibrated_env(env_id: str, physics: dict[str, Any], **kwargs: Any) -> gymnasium.Env:
    """A subclass is needed because most v4 environments take no model file."""
    distribution = physics["distribution"] and ClippedGaussian(**physics["distribution"])
    world = MujocoWorld.build(
        find_task(env_id, kwargs, strict=False),
        physics["engine"],
        params=distribution.names if distribution else (),
        fix=physics["fixed"],
        model_xml=physics["model_xml"],
    )
    stock_class: Any = load_env_creator(str(gymnasium.spec(env_id).entry_point))

    class CalibratedEnv(stock_class):
        def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
            model = world.model()
            frame = model.vis.global_
            frame.offwidth = max(frame.offwidth, self.width)
            frame.offheight = max(frame.offheight, self.height)
            return model, mujoco.MjData(model)

        def reset_model(self) -> np.ndarray:
            if distribution:
                world.write(self.model, distribution.draw(self.np_random, 1)[0])
            return super().reset_model()

        def __reduce__(self) -> tuple[Any, ...]:
            # The stock class would be rebuilt from its arguments, on the stock model.
            return partial(calibrated_env, env_id, physics, **kwargs), ()

    return CalibratedEnv(**kwargs)
