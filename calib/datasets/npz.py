"""NumPy archives with ValueDICE's or D4RL's keys."""

from pathlib import Path

import numpy as np

from calib.datasets.columns import KEYS, check_size, from_columns
from calib.datasets.episodes import Episodes, Origin


def read_npz(path: Path, max_rows: int | None) -> Episodes:
    with np.load(path, allow_pickle=False) as archive:
        check_size(path.name, sum(member.file_size for member in archive.zip.infolist()))
        # Other members stay unread, since they may be pickles; their names serve error messages.
        columns = {key: archive[key] if key in KEYS else None for key in archive}
    kind = "ValueDICE npz" if "states" in columns else "npz"
    return from_columns(columns, Origin(path.name, kind), max_rows)
