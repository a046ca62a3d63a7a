"""What a replay minimises: the error of single steps, or of open-loop trajectories."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from calib.datasets.log import POSITION, Log
from calib.estimation.windows import EXACT, Windows
from calib.models.mujoco.task import MujocoTask

TRAJECTORY_SECONDS = 0.25  # long enough to outweigh the start's noise, too short for chaos
_POSES = 12  # in a trajectory; they describe its path, and more only cost memory
_USUAL_WORK = 24  # joints times physics steps in a control step; a smaller model gets more steps
_FEWEST_TRAJECTORIES = 20  # one for each block of the covariance


class WindowCounts(NamedTuple):
    """How many windows are worth their time."""

    first: int  # while parameters are being selected
    validation: int
    most: float


@dataclass(frozen=True)
class Loss:
    """sum_w log(1 + (|r_w| / c)^2), the Cauchy loss on the residual norm of each window."""

    scale: ClassVar[float]  # c, over the upper quartile of the norms
    tolerance: ClassVar[float]  # the solver stops at a step of this share of a parameter's scale
    least_gain: ClassVar[float]  # in a window's mean loss, for a change of model to matter
    exact: ClassVar[float]  # a window's error below this is rounding
    averages_noise: ClassVar[bool]  # noise in a window's start state hardly biases the fit

    horizon: int = 1  # control steps in a window

    def cut(self, log: Log, task: MujocoTask, rows: np.ndarray) -> Windows:
        return Windows.cut(log, task, rows, self.horizon)

    def counts(self, task: MujocoTask) -> WindowCounts:
        raise NotImplementedError


class StepLoss(Loss):
    """The prediction error of every channel. It is the sharpest, where a model can be exact."""

    scale, tolerance, averages_noise = 1.0, 1e-6, False
    exact = EXACT
    least_gain = 0.3  # 14% of the error

    def counts(self, task: MujocoTask) -> WindowCounts:
        return WindowCounts(first=500, validation=600, most=math.inf)


class TrajectoryLoss(Loss):
    """The simulation error of the positions. It is what matters where no model is exact.

    Velocities are left out, since hardware often filters them, which makes them lag.
    """

    tolerance, averages_noise = 2e-4, True
    scale = 12.0  # the fastest motion has the largest errors, and is no outlier
    exact = 2e-5  # of the motion; a servo whose delay is misplaced leaves only 1e-4
    least_gain = 0.03  # 1.5% of the error

    def cut(self, log: Log, task: MujocoTask, rows: np.ndarray) -> Windows:
        windows, positions = super().cut(log, task, rows), log.channels(task)[POSITION]
        scored = np.zeros(windows.targets.shape[1:], bool)
        scored[:: -max(self.horizon // _POSES, 1), positions] = True
        weights = np.broadcast_to(
            scored * windows.weights[0, 0, positions].min(), windows.targets.shape
        )
        return replace(windows, weights=weights, scored=np.flatnonzero(scored))

    def counts(self, task: MujocoTask) -> WindowCounts:
        cheapness = max(_USUAL_WORK / (task.nv * task.frame_skip), 1)
        first, most = (
            max(int(steps * cheapness) // self.horizon, _FEWEST_TRAJECTORIES)
            for steps in (4000, 8000)
        )
        return WindowCounts(first, first, most)
