"""From a Model to a batch of simulations of it."""

from typing import Any, cast

from calib.models.grid.model import GridModel
from calib.models.model import Model
from calib.models.mujoco.model import MujocoModel
from calib.simulators.batched import MujocoSimulator
from calib.simulators.grid.batched import GridSimulator
from calib.simulators.interface import Simulator
from calib.simulators.transformed import TransformedSimulator


def make_simulator(model: Model, size: int, forces: bool = True) -> Any:
    """`size` simulations at the model's values: a Simulator, and for MuJoCo a settable one.

    Without `forces`, contact forces may read as zero, which is faster.
    """
    simulator: Simulator
    match model:
        case MujocoModel():
            simulator = MujocoSimulator(model, size, forces)
        case GridModel():
            simulator = GridSimulator(model.task, size, model.names, model.values)
        case _:
            from calib.simulators.black_box import make_batch  # Gymnasium is slow to import

            simulator = make_batch(cast(Any, model), size)
    if model.transformer is None:
        return simulator
    return TransformedSimulator(
        simulator, model.task, model.transformer, model.action_randomisation
    )
