"""The folder that `calib learn` writes."""

import csv
import io
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from calib.agents.agent import Agent
from calib.agents.checkpoints import restore, state_of
from calib.agents.config import LearnConfig
from calib.agents.warm_start import Start
from calib.core.files import reading, staged, write_text, write_yaml
from calib.core.resuming import check_resumable
from calib.learning.devices import load_tensors
from calib.models.task import Task
from calib.policies.stored import POLICY_FILE, MlpPolicy, load_policy, save_policy

FORMAT = 1
CONFIG, CHECKPOINT, PROGRESS = "config.yaml", "checkpoint.pt", "progress.csv"
_AFRESH = "Choose another --out to train afresh."
_MAY_CHANGE = {"run", "steps", "threads", "device"}  # the model is compared, and not its path


class Progress(NamedTuple):
    steps: int
    seconds: float
    training_return: float | None


@dataclass(frozen=True)
class AgentFolder:
    path: Path
    settings: dict[str, Any]
    simulator: str  # text that differs between any two

    @property
    def _identity(self) -> dict[str, Any]:
        return _lasting(self.settings) | {"calibrated model": self.simulator}

    def resume(self, agent: Agent) -> list[Progress]:
        """Put the agent where this training left off. Returns its history, empty if it is new."""
        if not (saved := self._saved()):
            self.path.mkdir(parents=True, exist_ok=True)
            return []
        with reading(self.path / CHECKPOINT, _AFRESH):
            restore(agent, saved["agent"])
            return [Progress(*row) for row in saved["history"]]

    def is_finished(self) -> bool:
        """The progress is written last, so the other files are as far on as it is."""
        if not (self._saved() and (self.path / PROGRESS).exists()):
            return False
        with reading(self.path / PROGRESS, "Delete it to have it written again."):
            *_, last = csv.reader((self.path / PROGRESS).read_text(encoding="utf-8").splitlines())
            return bool(int(last[0]) >= self.settings["steps"])

    def _saved(self) -> dict[str, Any]:
        """This training's checkpoint, if there is one. Anything else in the folder is refused."""
        saved: dict[str, Any] = {}

        def read_identity(path: Path) -> dict[str, Any]:
            saved.update(load_tensors(path))
            # A setting that the checkpoint does not name had its default.
            return _lasting(asdict(LearnConfig()) | saved["identity"]) | {"format": saved["format"]}

        identity = self._identity | {"format": FORMAT}
        check_resumable(
            self.path, CHECKPOINT, read_identity, identity, (CONFIG, POLICY_FILE, PROGRESS)
        )
        return saved

    def save(self, agent: Agent, history: list[Progress]) -> None:
        """The checkpoint goes first: the other files can be made again from it."""
        saved = {"format": FORMAT, "identity": self._identity, "agent": state_of(agent)}
        with staged(self.path / CHECKPOINT) as draft:
            torch.save(saved | {"history": [list(row) for row in history]}, draft)
        save_policy(agent.export(), self.path / POLICY_FILE)
        write_yaml(self.path / CONFIG, self.settings)
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([Progress._fields, *history])
        write_text(self.path / PROGRESS, table.getvalue())


def load_start(path: str, algo: str, task: Task) -> Start:
    """A folder's agent is taken over whole if it, too, continued a policy with this algorithm.

    One that was trained afresh may have had another discount, which its critic would not suit.
    """
    policy, given = load_policy(path), Path(path)
    checkpoint = (given.parent if given.name == POLICY_FILE else given) / CHECKPOINT
    policy.for_task(task)
    # Versions of a body differ in their contact forces, and only imitation bridges that.
    suits = not isinstance(policy, MlpPolicy) or len(policy.obs_mean) == task.observation_size
    if not (suits and checkpoint.exists()):
        return Start(policy)
    with reading(checkpoint, f"To start from the policy alone, give a copy of {POLICY_FILE}."):
        saved = load_tensors(checkpoint)
        if saved["identity"]["algo"] != algo or not saved["identity"]["policy"]:
            return Start(policy)
        return Start(policy, {key: part for key, part in saved["agent"].items() if key != "buffer"})


def _lasting(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _MAY_CHANGE}
