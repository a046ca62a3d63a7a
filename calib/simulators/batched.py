"""Many MuJoCo simulations of one task, each with its own parameters."""

from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from calib.models.mujoco.actuators import NO_JOINT, command_joints, position_driven
from calib.models.mujoco.errors import quiet_mujoco
from calib.models.mujoco.model import MujocoModel
from calib.models.mujoco.parameters import write_values
from calib.models.task import Transform
from calib.simulators.conditions import ConditionWriter
from calib.simulators.interface import Step, chosen_rows
from calib.simulators.profiler import without_profiler

_TORSO = 1  # body id


class MujocoSimulator:
    """A SettableSimulator on `mujoco.batch`. Results do not depend on the thread count.

    Contact forces cost an MjData for each simulation. With `forces=False` they read as zero,
    which suits callers that use neither rewards nor the force columns.
    """

    def __init__(self, model: MujocoModel, size: int, forces: bool) -> None:
        task, compiled = model.task, model.compile()
        self.task, self.compiled, self.size = task, compiled, size
        # A fixed value is written again after each free one that could overwrite it.
        held = model.held if model.free else []
        self._parameters = [*model.free, *held]
        self._fixed_values = np.array([model.fixed[parameter.name] for parameter in held])
        self._computes_forces = forces and task.needs_forces
        self._batch = Batch(compiled, size, model.threads, persistent=self._computes_forces)
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._ctrl, self._warmstart = self._batch.bind("ctrl"), self._batch.bind("qacc_warmstart")
        self._forces = np.zeros((size, 6 * compiled.nbody if task.force_size else 0))
        self._contacts = self._batch.bind("ncon") if self._computes_forces else np.zeros(size)
        self._scratch = mujoco.MjData(compiled) if self._computes_forces else None
        self._fresh_history = self._batch.bind("history")[0].copy() if compiled.nhistory else None
        self._values = np.tile([*model.point, *self._fixed_values], (size, 1))
        self._conditions = ConditionWriter(model, compiled, self._batch.expand)
        self._x = np.zeros(size)  # forward position at the last step, m

    @property
    def states(self) -> np.ndarray:
        return np.hstack([self._qpos, self._qvel])

    def set_parameters(self, values: np.ndarray, which: np.ndarray | None = None) -> None:
        rows = chosen_rows(self.size, which)
        values = np.hstack([values, np.tile(self._fixed_values, (len(rows), 1))])
        self._values[rows] = values
        if write_values(self._parameters, values, self._batch.expand, rows):
            self._refresh_constants(which)

    def _refresh_constants(self, which: np.ndarray | None) -> None:
        with quiet_mujoco():
            self._batch.set_const(which)

    def reset(self, rng: np.random.Generator, which: np.ndarray | None = None) -> np.ndarray:
        count = self.size if which is None else int(which.sum())
        return self.set_state(self.task.reset_states(self.compiled.qpos0, count, rng), which)

    def set_state(self, states: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        rows, nq, size = chosen_rows(self.size, which), self.task.nq, self.task.nq + self.task.nv
        if self.task.conditions and states.shape[1] > size:
            states, cells = np.hsplit(states, [-2 * len(self.task.conditions)])
            self._conditions.write(self._parameters, self._values[rows], cells, rows)
            self._refresh_constants(which)
        self._qpos[rows], self._qvel[rows] = states[:, :nq], states[:, nq:size]
        self._warmstart[rows] = self._forces[rows] = 0
        self._x[rows] = states[:, 0]
        if self.compiled.nhistory:
            self._set_history(rows, states[:, size:])
        return self.task.observe(states[:, :size], self._forces[rows])

    @cached_property
    def _servos(self) -> tuple[np.ndarray, np.ndarray]:
        """The commands that are a joint's target position, and those joints."""
        joints = command_joints(self.compiled)
        servos = np.flatnonzero(position_driven(self.compiled) & (joints != NO_JOINT))
        return servos, joints[servos]

    def _set_history(self, rows: np.ndarray, past: np.ndarray) -> None:
        """`past` holds earlier commands, the oldest first. With none, all were at rest."""
        compiled, history, skip = self.compiled, self._batch.bind("history"), self.task.frame_skip
        if not past.size:
            past = np.zeros((len(rows), compiled.nu))
            servos, joints = self._servos
            past[:, servos] = self._qpos[rows][:, compiled.jnt_qposadr[joints]]
        past = past.reshape(len(rows), -1, compiled.nu)
        self._batch.bind("time")[rows], history[rows] = 0, self._fresh_history
        for actuator, samples in enumerate(compiled.actuator_history[:, 0].tolist()):
            # A buffer is a spare slot, a cursor, the times, and then the commands at each time.
            first = compiled.actuator_historyadr[actuator] + 2 + samples
            steps = (np.arange(-samples, 0) // skip).clip(-past.shape[1])
            own = compiled.actuator_ctrladr[actuator] + np.arange(
                compiled.actuator_ctrlnum[actuator]
            )
            values = past[:, steps[:, None], own].reshape(len(rows), -1)
            history[rows, first : first + values.shape[1]] = values

    def step(self, actions: np.ndarray) -> Step:
        task = self.task
        # A derived field is filled only if it was bound before the step.
        xpos = self._batch.bind("xpos") if task.progress_from_torso else None
        diverged = self._advance(actions)
        if self._computes_forces:
            self._update_forces()
        states = self.states
        x = states[:, 0].copy() if xpos is None else xpos[:, _TORSO, 0].copy()
        speed = np.where(diverged, 0, x - self._x) / (self.compiled.opt.timestep * task.frame_skip)
        self._x = x
        healthy = task.is_healthy(states)
        return Step(
            observations=task.observe(states, self._forces),
            rewards=task.reward(speed, actions, healthy, self._forces),
            terminated=diverged | (~healthy & task.terminate_when_unhealthy),
        )

    def rollout(
        self, starts: np.ndarray, commands: np.ndarray, transform: Transform | None = None
    ) -> np.ndarray:
        self.set_state(starts)
        visited = np.empty((self.size, commands.shape[1], self.task.nq + self.task.nv))
        diverged = np.zeros(self.size, bool)
        for step in range(commands.shape[1]):
            applied = commands[:, step]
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
            try:
                self._batch.step(nstep=self.task.frame_skip)
            except SimulationError as error:
                if len(error.ids) == self.size:  # the model is at fault, and not some values
                    raise
                warning_counts[error.ids] = 1
        return warning_counts.any(axis=1)

    def _update_forces(self) -> None:
        # Gymnasium computes them from the integrator's last stage, which no batched call offers.
        assert self._scratch is not None
        forces = self._scratch.cfrc_ext.reshape(-1)
        self._forces[:] = 0
        for simulation in np.flatnonzero(self._contacts).tolist():
            self._batch.get_data(simulation, self._scratch)
            mujoco.mj_rnePostConstraint(self.compiled, self._scratch)
            self._forces[simulation] = forces
