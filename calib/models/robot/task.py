"""The task of a user's own model. It observes qpos and qvel, and has no reward of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from calib.models.actions import ActionBounds
from calib.models.mujoco.reduction import Reduction
from calib.models.mujoco.specs import parse_xml
from calib.models.mujoco.task import MujocoTask

NOMINAL, ASSETS = "nominal.xml", "assets"  # a file and a folder, beside model.xml


@dataclass(frozen=True, kw_only=True)
class RobotTask(MujocoTask):
    has_reward = is_registered = clips_actions = False
    prior = 1.0  # a robot has many parameters, and its log leaves combinations of them open

    @classmethod
    def of(
        cls, name: str, xml: str, assets: Mapping[str, bytes], options: Mapping[str, Any]
    ) -> RobotTask:
        """`options` are plain values: frame_skip, action_limit, logged `starts`, `changes`,
        and the fields of any Reduction.
        """
        reduction = Reduction(
            bool(options.get("holds_base")), tuple(options.get("idle_inputs", ()))
        )
        model = parse_xml(xml, assets, reduction)
        return cls(
            body=name,
            xml_file="",
            xml=xml,
            assets=assets,
            reduction=reduction,
            options=options,
            nq=model.nq,
            nv=model.nv,
            action_size=model.nu,
            frame_skip=int(options["frame_skip"]),
            action_bounds=ActionBounds.of(options["action_limit"]),
            reset_noise_scale=0.0,
            forward_reward_weight=0.0,
        )

    @property
    def id(self) -> str:
        return self.body

    @property
    def files(self) -> Mapping[str, bytes]:
        return {NOMINAL: str(self.xml).encode(), **self.assets}

    def is_healthy(self, states: np.ndarray) -> np.ndarray:
        return np.ones(states.shape[:-1], bool)

    def reset_states(self, qpos0: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(np.array(self.options["starts"]), count)
