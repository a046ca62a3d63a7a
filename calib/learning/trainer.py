"""Lightning's Trainer as the backends use it: quiet, seeded, logged and resumable."""

import hashlib
import logging
import signal
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.types import OptimizerLRScheduler

from calib.core.files import CHECKPOINT_SECONDS, reading, staged, write_text
from calib.core.progress import progress_bar
from calib.core.resuming import check_resumable
from calib.learning.batches import RandomBatches
from calib.learning.devices import flushing_denormals, load_tensors

CHECKPOINTS, LOGS = "checkpoints", "logs"
_ENDLESS_STEPS = 1e12  # for a trainer with no limit, whose estimate is infinite


def claim_checkpoints(folder: Path, inputs: Iterable[np.ndarray]) -> None:
    """Refuse checkpoints that other inputs made: a file can change and keep its name."""
    digest = hashlib.sha256(b"".join(array.tobytes() for array in inputs)).hexdigest()
    record, name = f"{CHECKPOINTS}/inputs.sha256", "dataset or policy"
    check_resumable(folder, record, lambda path: {name: path.read_text("utf-8")}, {name: digest})
    write_text(folder / record, digest)


@dataclass(frozen=True)
class Stage:
    """One training within a run. With a folder, it continues from its own checkpoint."""

    name: str
    seed: tuple[int, ...]
    folder: Path | None = None
    device: str = "cpu"

    def seed_torch(self, *keys: int) -> None:
        """Call this before building the module, whose first weights are random."""
        torch.manual_seed(int(np.random.SeedSequence([*self.seed, *keys]).generate_state(1)[0]))

    @property
    def checkpoint(self) -> Path | None:
        return self.folder and self.folder / CHECKPOINTS / f"{self.name}.ckpt"

    def train(self, module: LightningModule, batches: RandomBatches, epochs: int) -> None:
        path = self.checkpoint
        with _quiet(), progress_bar(self.name.capitalize(), epochs, " rounds") as bar:
            trainer = Trainer(
                accelerator=self.device,
                devices=1,
                max_epochs=epochs,
                logger=CSVLogger(self.folder / LOGS, self.name) if self.folder else False,
                callbacks=[_EachEpoch(self, bar), *([_Saver(path)] if path else [])],
                enable_checkpointing=bool(path),
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            handler = signal.getsignal(signal.SIGINT)
            resumed = path if path and path.exists() else None
            if resumed:
                with reading(resumed, "Delete it to repeat that stage."):
                    load_tensors(resumed)
            try:
                with flushing_denormals():
                    trainer.fit(module, batches, ckpt_path=resumed, weights_only=True)
            except SIGTERMException:
                raise SystemExit(128 + signal.SIGTERM) from None  # Lightning's own status is 0
            except SystemExit:
                # On Ctrl-C Lightning ignores further ones and exits the interpreter.
                signal.signal(signal.SIGINT, handler)
                raise KeyboardInterrupt from None
        self.seed_torch(epochs + 1)  # likewise for whatever follows


def annealed(optimiser: torch.optim.Optimizer, trainer: Trainer) -> OptimizerLRScheduler:
    """The rate falls to zero along a cosine."""
    steps = int(min(trainer.estimated_stepping_batches, _ENDLESS_STEPS))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


class _EachEpoch(Callback):
    def __init__(self, stage: Stage, bar: Any) -> None:
        self.stage, self.bar = stage, bar

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        # So that a resumed run draws what an unbroken one would have.
        self.stage.seed_torch(trainer.current_epoch + 1)
        self.bar.update(trainer.current_epoch - self.bar.n)


class _Saver(Checkpoint):
    """Unlike ModelCheckpoint it saves by the clock between epochs, and never leaves half a file."""

    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        last = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if last or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            with staged(self.path) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self.saved_at = time.monotonic()


@contextmanager
def _quiet() -> Iterator[None]:
    """Lightning's notes on hardware and loaders are not for someone who never chose it."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
