"""The Gymnasium MuJoCo bodies that calib knows."""

import math
from dataclasses import replace
from typing import Any

from calib.models.actions import ActionBounds
from calib.models.mujoco.task import MujocoTask

_V5_TASKS = (
    MujocoTask(
        body="Hopper",
        xml_file="hopper.xml",
        d4rl_returns=(-20.272305, 3234.3),
        frame_skip=4,
        nq=6,
        nv=6,
        action_size=3,
        root_size=1,
        reset_noise_scale=0.005,
        velocity_limit=10.0,
        ctrl_cost_weight=1e-3,
        healthy_reward=1.0,
        healthy_z_range=(0.7, math.inf),
        healthy_angle_range=(-0.2, 0.2),
        healthy_state_range=(-100.0, 100.0),
    ),
    MujocoTask(
        body="HalfCheetah",
        xml_file="half_cheetah.xml",
        d4rl_returns=(-280.178953, 12135.0),
        frame_skip=5,
        nq=9,
        nv=9,
        action_size=6,
        root_size=1,
        reset_noise_scale=0.1,
        normal_reset_velocity=True,
        ctrl_cost_weight=0.1,
    ),
    MujocoTask(
        body="Walker2d",
        xml_file="walker2d_v5.xml",
        d4rl_returns=(1.629008, 4592.3),
        frame_skip=4,
        nq=9,
        nv=9,
        action_size=6,
        root_size=1,
        reset_noise_scale=0.005,
        velocity_limit=10.0,
        ctrl_cost_weight=1e-3,
        healthy_reward=1.0,
        healthy_z_range=(0.8, 2.0),
        healthy_angle_range=(-1.0, 1.0),
    ),
    MujocoTask(
        body="Ant",
        xml_file="ant.xml",
        d4rl_returns=(-325.6, 3879.7),
        frame_skip=5,
        nq=15,
        nv=14,
        action_size=8,
        root_size=2,
        reset_noise_scale=0.1,
        normal_reset_velocity=True,
        ctrl_cost_weight=0.5,
        healthy_reward=1.0,
        progress_from_torso=True,
        healthy_z_range=(0.2, 1.0),
        force_size=78,
        observes_forces=True,
        contact_cost_weight=5e-4,
    ),
    MujocoTask(
        body="InvertedPendulum",
        xml_file="inverted_pendulum.xml",
        frame_skip=2,
        nq=2,
        nv=2,
        action_size=1,
        action_bounds=ActionBounds.of(3.0),
        reset_noise_scale=0.01,
        forward_reward_weight=0.0,
        healthy_reward=1.0,
        healthy_angle_range=(-0.2, 0.2),
        angle_index=1,
    ),
    MujocoTask(
        body="Swimmer",
        xml_file="swimmer.xml",
        frame_skip=4,
        nq=5,
        nv=5,
        action_size=2,
        root_size=2,
        reset_noise_scale=0.1,
        ctrl_cost_weight=1e-4,
    ),
)
_V4_DIFFERENCES: dict[str, dict[str, Any]] = {
    "Walker2d": {"xml_file": "walker2d.xml"},  # its right foot has less friction
    "Ant": {"force_size": 84, "observes_forces": False},
}
_V4_TASKS = tuple(replace(t, version=4, **_V4_DIFFERENCES.get(t.body, {})) for t in _V5_TASKS)
TASKS = {task.id: task for task in _V5_TASKS + _V4_TASKS}

BODIES = {task.body.lower(): task.body for task in _V5_TASKS}
