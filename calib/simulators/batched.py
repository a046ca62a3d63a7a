"""Many MuJoCo simulations of one task, each with its own parameters."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from calib.simulators.interface import Step, Transform, chosen_rows
from calib.simulators.model_parameters import position_driven, write_values
from calib.simulators.models import quiet_mujoco
from calib.simulators.parameters import Parameter
from calib.simulators.profiler import without_profiler
from calib.simulators.tasks import MujocoTask

_TORSO = 1  # body id


class MujocoSimulator:
    """A SettableSimulator on `mujoco.batch`. Results do not depend on the thread count.

    Contact forces cost an MjData for each simulation. With `forces=False` they read as zero,
    which suits callers that use neither rewards nor the force columns.
    """

    def __init__(
        self,
        task: MujocoTask,
        model: mujoco.MjModel,
        size: int,
        free: Sequence[Parameter],
        fixed: Sequence[tuple[Parameter, float]],
        threads: int,
        forces: bool,
    ) -> None:
        self.task, self.model, self.size = task, model, size
        self._parameters = [*free, *(parameter for parameter, _ in fixed)]
        self._fixed_values = np.array([value for _, value in fixed])
        self._computes_forces = forces and task.needs_forces
        self._batch = Batch(model, size, threads, persistent=self._computes_forces)
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._ctrl, self._warmstart = self._batch.bind("ctrl"), self._batch.bind("qacc_warmstart")
        self._forces = np.zeros((size, 6 * model.nbody if task.force_size else 0))
        self._contacts = self._batch.bind("ncon") if self._computes_forces else np.zeros(size)
        self._scratch = mujoco.MjData(model) if self._computes_forces else None
        self._fresh_history = self._batch.bind("history")[0].copy() if model.nhistory else None
        self._x = np.zeros(size)  # forward position at the last step, m

    @property
    def states(self) -> np.ndarray:
        return np.hstack([self._qpos, self._qvel])

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        rows = chosen_rows(self.size, which)
        values = np.hstack([values, np.tile(self._fixed_values, (len(rows), 1))])
        if write_values(self._parameters, values, self._batch.expand, rows):
            self._batch.set_const(which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        count = self.size if which is None else int(which.sum())
        return self.set_state(self.task.reset_states(self.model.qpos0, count, rng), which)

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        rows, nq, size = chosen_rows(self.size, which), self.task.nq, self.task.nq + self.task.nv
        self._qpos[rows], self._qvel[rows] = states[:, :nq], states[:, nq:size]
        self._warmstart[rows] = self._forces[rows] = 0
        self._x[rows] = states[:, 0]
        if self.model.nhistory:
            self._set_history(rows, states[:, size:])
        return self.task.observe(states[:, :size], self._forces[rows])

    def _set_history(self, rows: np.ndarray, past: np.ndarray) -> None:
        """`past` holds earlier commands, the oldest first. With none, all were at rest."""
        model, history, skip = self.model, self._batch.bind("history"), self.task.frame_skip
        if not past.size:
            past = np.zeros((len(rows), model.nu))
            servos = position_driven(model) & (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
            past[:, servos] = self._qpos[rows][
                :, model.jnt_qposadr[model.actuator_trnid[servos, 0]]
            ]
        past = past.reshape(len(rows), -1, model.nu)
        self._batch.bind("time")[rows], history[rows] = 0, self._fresh_history
        for actuator, samples in enumerate(model.actuator_history[:, 0].tolist()):
            # A buffer is a spare slot, a cursor, the times, and then the values.
            first = model.actuator_historyadr[actuator] + 2 + samples
            steps = (np.arange(-samples, 0) // skip).clip(-past.shape[1])
            history[rows, first : first + samples] = past[:, steps, actuator]

    def step(self, actions: np.ndarray) -> Step:
        task = self.task
        # A derived field is filled only if it was bound before the step.
        xpos = self._batch.bind("xpos") if task.progress_from_torso else None
        diverged = self._advance(actions)
        if self._computes_forces:
            self._update_forces()
        states = self.states
        x = states[:, 0].copy() if xpos is None else xpos[:, _TORSO, 0].copy()
        speed = np.where(diverged, 0, x - self._x) / (self.model.opt.timestep * task.frame_skip)
        self._x = x
        healthy = task.is_healthy(states)
        return Step(
            observations=task.observe(states, self._forces),
            rewards=task.reward(speed, actions, healthy, self._forces),
            terminated=diverged | (~healthy & task.terminate_when_unhealthy),
        )

    def replay(
        self, states: np.ndarray, actions: np.ndarray, transform: Transform | None = None
    ) -> np.ndarray:
        self.set_state(states)
        visited = np.empty((self.size, actions.shape[1], self.task.nq + self.task.nv))
        diverged = np.zeros(self.size, bool)
        for step in range(actions.shape[1]):
            applied = actions[:, step]
            if transform:
                applied = transform(self.task.observe(self.states, self._forces), applied)
            diverged |= self._advance(applied)
            visited[:, step] = self.states
        visited[diverged] = np.nan
        return visited

    def _advance(self, actions: np.ndarray) -> np.ndarray:
        """One control step. Returns which simulations blew up: MuJoCo resets them silently."""
        self._ctrl[:] = actions
        warning_counts = self._batch.warning[:, :, 1]
        warning_counts[:] = 0
        with quiet_mujoco(), without_profiler():
            self._batch.step(nstep=self.task.frame_skip)
        return warning_counts.any(axis=1)

    def _update_forces(self) -> None:
        # Gymnasium computes them from the integrator's last stage, which no batched call offers.
        assert self._scratch is not None
        forces = self._scratch.cfrc_ext.reshape(-1)
        self._forces[:] = 0
        for simulation in np.flatnonzero(self._contacts).tolist():
            self._batch.get_data(simulation, self._scratch)
            mujoco.mj_rnePostConstraint(self.model, self._scratch)
            self._forces[simulation] = forces
