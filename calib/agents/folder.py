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
from calib.errors import InputError
from calib.files import reading, staged, write_text, write_yaml
from calib.policies.stored import POLICY_FILE, save_policy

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
        kept = {name: value for name, value in self.settings.items() if name not in _MAY_CHANGE}
        return kept | {"calibrated model": self.simulator}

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

    def _saved(self) -> dict[str, Any] | None:
        """This training's checkpoint, if there is one. Anything else in the folder is refused."""
        if not (self.path / CHECKPOINT).exists():
            for name in (CONFIG, POLICY_FILE, PROGRESS):
                if (self.path / name).exists():
                    raise self._refusal(f"already holds a {name}, with no {CHECKPOINT} to resume")
            return None
        with reading(self.path / CHECKPOINT, _AFRESH):
            saved = torch.load(self.path / CHECKPOINT, map_location="cpu", weights_only=True)
            # A setting that the checkpoint does not name had its default.
            stored = asdict(LearnConfig()) | saved["identity"] | {"format": saved["format"]}
            wanted = self._identity | {"format": FORMAT}
            if not (other := [name for name in wanted if stored[name] != wanted[name]]):
                return dict(saved)
        raise self._refusal(f"holds an agent with another {other[0]}")

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"The output folder {self.path} {cause}. Choose another with --out.")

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
