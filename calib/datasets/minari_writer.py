"""Writing a Minari dataset, through the `minari` library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np


def write_minari(
    folder: Path,
    columns: Mapping[str, np.ndarray],
    spec: Any,
    spaces: tuple[Any, Any],
    storage: str,
    dataset_id: str,
) -> None:
    """Write D4RL's columns as a dataset of the environment with this spec and these spaces."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    folder.mkdir()
    observations, actions = columns["observations"], columns["actions"]
    dataset = MinariStorage.new(folder / "data", *spaces, spec, storage)
    stops = np.flatnonzero(columns["terminals"] | columns["timeouts"]) + 1
    dataset.update_episodes(
        EpisodeBuffer(
            observations=np.concatenate(
                [observations[start:stop], columns["next_observations"][stop - 1 : stop]]
            ),
            actions=actions[start:stop],
            rewards=columns["rewards"][start:stop],
            terminations=columns["terminals"][start:stop],
            truncations=columns["timeouts"][start:stop],
            infos={},
        )
        for start, stop in zip([0, *stops[:-1]], stops, strict=True)
    )
    dataset.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__})
