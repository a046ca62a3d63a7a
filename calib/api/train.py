"""`calib train`: a LightningCLI over the Lightning modules and one DataModule."""

import warnings
from inspect import signature
from pathlib import Path
from typing import Any, Literal

from pytorch_lightning import LightningDataModule, LightningModule
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from calib.core.errors import InputError
from calib.core.files import naming_config, reading
from calib.core.options import check_range, refuse_flags
from calib.datasets.episodes import concatenate
from calib.datasets.sources import load_dataset
from calib.designers.behaviour import make_rollouts, real_transitions
from calib.designers.rollouts import Rollouts
from calib.designers.search import Oted
from calib.learning.batches import RandomBatches, Transitions
from calib.learning.devices import load_tensors
from calib.learning.discriminator import Discriminator
from calib.policies.behaviour import known_behaviour
from calib.policies.categorical import CategoricalCloning
from calib.policies.cloning import BehaviourCloning
from calib.policies.valuedice import ValueDice
from calib.problems.config import FitConfig
from calib.problems.posing import other_task, pose_episodes

# Importing them is what lets --model name them without their package.
MODULES = (BehaviourCloning, CategoricalCloning, ValueDice, Discriminator, Oted)
_DATA_OPTIONS = {  # those that only some of the modules use
    "simulated": ("Discriminator", "ValueDice"),
    **dict.fromkeys(("params", "init", "fix", "policy", "starts"), ("Oted",)),
}


class OfflineData(LightningDataModule):
    """Random batches of an audited dataset.

    Args:
        dataset: A file, a Minari folder, or a D4RL or Minari id.
        simulated: A second dataset, for Discriminator or ValueDice's replay regularisation.
        batch_size: Transitions in a batch.
        batches: Batches in an epoch. For Oted, an epoch is a round.
        env: The Gymnasium environment. Found from the data by default.
        params: For Oted, the parameters to fit.
        init: For Oted, starting values, as in friction=1.2,gain=0.6.
        fix: For Oted, values to hold.
        policy: For Oted, the behaviour policy, unless the dataset's file carries it.
        starts: For Oted, where rollouts start.
    """

    def __init__(
        self,
        dataset: str,
        simulated: str | None = None,
        batch_size: int = 256,
        batches: int = 200,
        env: str | None = None,
        params: str = "auto",
        init: str = "",
        fix: str = "",
        policy: str | None = None,
        starts: Literal["dataset", "reset"] = "dataset",
    ) -> None:
        super().__init__()
        check_range("batch_size", batch_size, 2, 65_536)
        check_range("batches", batches, 1, 10_000_000)
        options: dict[str, Any] = {"env": env, "params": params, "init": init, "fix": fix}
        config = FitConfig(**options)
        episodes = load_dataset(dataset, config.max_rows)
        other = other_task(episodes, config)
        problem, _ = pose_episodes(episodes, other, config, free=other is None or bool(policy))
        task, columns = problem.model.task, problem.model.task.observed_state_size
        self.transitions = Transitions.of(problem.log.episodes, columns)
        self.action_limit, self.action_choices = task.action_bounds.to_limit(), task.action_choices

        behaviour = known_behaviour(problem.log, task, policy)
        self.rollouts: Rollouts | None = None
        if behaviour:
            self.rollouts = make_rollouts(problem, behaviour.policy, starts == "reset")
            self.transitions = real_transitions(problem)

        others = None  # they must be of the same task
        if simulated:
            episodes = load_dataset(simulated, config.max_rows)
            second, rest = pose_episodes(episodes, other, FitConfig(env=task.id), free=False)
            both = concatenate([second.log.episodes, rest.episodes])
            others = Transitions.of(both, columns)
        self.batches = RandomBatches(self.transitions, batch_size, batches, others)

    def train_dataloader(self) -> RandomBatches:
        return self.batches


class _Parser(LightningArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> Any:
        cause = " ".join(message.split()).rstrip(".")
        raise InputError(f"{cause}. See `calib train fit --help`.") from ex

    def parse_path(self, path: Any, *arguments: Any, **options: Any) -> Any:
        with naming_config(path):
            return super().parse_path(path, *arguments, **options)


class TrainerCli(LightningCLI):
    def __init__(self, arguments: list[str]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            # These are about what Lightning itself calls, which users cannot change.
            warnings.filterwarnings("ignore", r"(?s).*deprecat", module="pytorch_lightning")
            super().__init__(
                LightningModule,
                OfflineData,
                subclass_mode_model=True,
                parser_class=_Parser,
                parser_kwargs={"prog": "calib train"},
                trainer_defaults={"max_epochs": 40, "devices": 1},
                seed_everything_default=0,
                auto_configure_optimizers=False,
                args=arguments,
            )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {"fit": LightningCLI.subcommands()["fit"] | {"weights_only"}}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        links = {name: name for name in ("action_limit", "action_choices", "rollouts")}
        links["transitions"] = "data"
        for source, target in links.items():
            parser.link_arguments(
                f"data.{source}", f"model.init_args.{target}", apply_on="instantiate"
            )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        if path := self.config["fit"]["ckpt_path"]:
            with reading(Path(path), "Give a checkpoint that `calib train` wrote."):
                load_tensors(path)["state_dict"]

    def before_instantiate_classes(self) -> None:
        settings = self.config["fit"]
        module = settings["model"]["class_path"].rpartition(".")[2]
        if module not in {known.__name__ for known in MODULES}:
            return  # the user's own module may use any of them
        defaults = signature(OfflineData).parameters
        for name, users in _DATA_OPTIONS.items():
            if module not in users and settings["data"][name] != defaults[name].default:
                reason = f"{module} does not use it. Choose --model {' or '.join(users)}"
                refuse_flags([f"--data.{name}"], ["data"], reason)

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:
            # The parser buries a constructor's message under a dump of all its arguments.
            raise error.__cause__ if isinstance(error.__cause__, InputError) else error from None
        except MisconfigurationException as error:  # such as a GPU's config on a machine with none
            cause = " ".join(str(error).split()).rstrip(".!")
            raise InputError(f"{cause}. Change the --trainer.* options.") from error

    def fit(self, **arguments: Any) -> None:
        self.trainer.fit(**arguments, weights_only=True)
