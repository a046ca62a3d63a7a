"""`calib learn`: from a run folder to trained policies."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gymnasium.vector import AutoresetMode

from calib.agents.config import LearnConfig
from calib.calibration import Calibration
from calib.errors import InputError
from calib.jobs.job import Job
from calib.jobs.pool import Pool
from calib.options import check_range, from_options
from calib.policies.stored import StoredPolicy, load_policy
from calib.runs import Run, load
from calib.simulators.catalogue import build_world, typed_task
from calib.simulators.distribution import Distribution
from calib.simulators.vector import BatchedEnv
from calib.simulators.world import World

if TYPE_CHECKING:
    from calib.agents.folder import AgentFolder


def learn(
    run: Run | Calibration | None = None, out: Run | None = None, **options: Any
) -> StoredPolicy:
    """Train an agent in the calibrated simulator. With `out`, save it, or continue from there.

    The options are LearnConfig's fields, which are also the flags of `calib learn`.
    """
    config = from_options(LearnConfig, options)
    return _Course.of(run, config).teach(config, None if out is None else Path(out), config.threads)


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
    course = _Course.of(run, first)
    if first.policy:
        course = replace(course, teacher=load_policy(first.policy))
    configs = [replace(first, seed=first.seed + number) for number in range(seeds)]
    policies, jobs = {}, []
    for config in configs:
        path = None if out is None else Path(out) / config.name
        if path and path.exists() and course.folder(config, path).is_finished():
            policies[config.name] = load_policy(path)
        else:
            jobs.append(Job(config.name, partial(course.teach, config), path))
    policies |= {job.name: policy for job, policy in pool.run(jobs)}
    return {config.seed: policies[config.name] for config in configs}


@dataclass(frozen=True)
class _Course:
    """Where agents train. It holds no path that a worker would have to read."""

    world: World
    identity: str
    distribution: Distribution | None = None
    source: str | None = None  # the run folder, for the record
    teacher: StoredPolicy | None = None  # the policy that the settings name

    @classmethod
    def of(cls, run: Run | Calibration | None, config: LearnConfig) -> _Course:
        if config.env and run is None:
            world = build_world(typed_task(config.env))
            return cls(world, world.task.id)
        if config.env or run is None:
            raise InputError("Say where to train with either a run folder or --env ID.")
        calibration = load(run)
        calibration.require_reward()
        world = calibration.world(config.randomise)
        source = None if isinstance(run, Calibration) else str(Path(run).expanduser().resolve())
        distribution = calibration.distribution if world.free else None
        return cls(world, calibration.identity, distribution, source)

    def folder(self, config: LearnConfig, path: Path) -> AgentFolder:
        from calib.agents.folder import AgentFolder  # PyTorch takes seconds to import

        settings = {"run": self.source, **asdict(config), "steps": config.total_steps}
        return AgentFolder(path, settings, self.identity)

    def teach(self, config: LearnConfig, path: Path | None, threads: int) -> StoredPolicy:
        from calib.agents.training import train

        world = replace(self.world, threads=threads)

        def make_env(size: int) -> BatchedEnv:
            simulator = world.simulator(size)
            return BatchedEnv(simulator, world.task, self.distribution, AutoresetMode.SAME_STEP)

        folder = self.folder(config, path) if path else None
        return train(make_env, config, folder, self.teacher)[0]
