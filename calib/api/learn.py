"""`calib learn`: from a run folder to trained policies."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium.vector import AutoresetMode

from calib.agents.config import LearnConfig
from calib.core.errors import InputError
from calib.core.jobs.job import Job
from calib.core.jobs.pool import Pool
from calib.core.options import check_range, from_options
from calib.envs.vector import BatchedEnv
from calib.models.catalogue import build_model, typed_task
from calib.models.distribution import Distribution
from calib.models.model import Model
from calib.policies.stored import StoredPolicy, load_policy
from calib.runs.calibration import Calibration
from calib.runs.folder import Run, load
from calib.simulators.factory import make_simulator

if TYPE_CHECKING:
    from calib.agents.folder import AgentFolder
    from calib.agents.warm_start import Start


def learn(
    run: Run | Calibration | None = None, out: Run | None = None, **options: Any
) -> StoredPolicy:
    """Train an agent in the calibrated simulator. With `out`, save it, or continue from there.

    The options are LearnConfig's fields, which are also the flags of `calib learn`.
    """
    config = from_options(LearnConfig, options)
    return _Training.of(run, config).train(
        config, None if out is None else Path(out), config.threads
    )


def learn_seeds(
    run: Run | Calibration | None = None,
    out: Run | None = None,
    seeds: int = 3,
    workers: int = 1,
    cluster: str | None = None,
    **options: Any,
) -> dict[int, StoredPolicy]:
    """`learn` for so many seeds, counting up from `seed`. Each is saved in `out`/ALGO-SEED.

    They run in `workers` processes, or on the Ray cluster at the address `cluster`.
    """
    check_range("seeds", seeds, 1, 1000)
    first = from_options(LearnConfig, options)
    pool = Pool(workers, cluster, first.threads, first.device)
    training = _Training.of(run, first)
    configs = [replace(first, seed=first.seed + number) for number in range(seeds)]
    policies, jobs = {}, []
    for config in configs:
        path = None if out is None else Path(out) / config.name
        if path and path.exists() and training.folder(config, path).is_finished():
            policies[config.name] = load_policy(path)
        else:
            jobs.append(Job(config.name, partial(training.train, config), path))
    policies |= {job.name: policy for job, policy in pool.run(jobs)}
    return {config.seed: policies[config.name] for config in configs}


@dataclass(frozen=True)
class _Training:
    """Where agents train. It holds no path that a worker would have to read."""

    model: Model
    identity: str
    start: Start | None
    distribution: Distribution | None = None
    source: str | None = None  # the run folder, for the record

    @classmethod
    def of(cls, run: Run | Calibration | None, config: LearnConfig) -> _Training:
        if config.env and run is None:
            model = build_model(typed_task(config.env))
            return cls(model, model.task.id, _start(config, model))
        if config.env or run is None:
            raise InputError("Say where to train with either a run folder or --env ID.")
        calibration = load(run)
        calibration.require_reward()
        model = calibration.model(config.randomise)
        source = None if isinstance(run, Calibration) else str(Path(run).expanduser().resolve())
        draws = calibration.draws(config.randomise)
        return cls(model, calibration.identity, _start(config, model), draws, source)

    def folder(self, config: LearnConfig, path: Path) -> AgentFolder:
        from calib.agents.folder import AgentFolder  # PyTorch takes seconds to import

        settings = {"run": self.source, **asdict(config), "steps": config.total_steps}
        return AgentFolder(path, settings, self.identity)

    def train(self, config: LearnConfig, path: Path | None, threads: int) -> StoredPolicy:
        from calib.agents.training import train

        model = replace(self.model, threads=threads)

        def make_env(size: int) -> BatchedEnv:
            simulator = make_simulator(model, size)
            return BatchedEnv(simulator, model.task, self.distribution, AutoresetMode.SAME_STEP)

        folder = self.folder(config, path) if path else None
        return train(make_env, config, folder, self.start)[0]


def _start(config: LearnConfig, model: Model) -> Start | None:
    if not config.policy:
        return None

    from calib.agents.folder import load_start

    return load_start(config.policy, config.algo, model.task)
