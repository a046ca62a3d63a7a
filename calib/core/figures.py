"""What a fit hands to its report to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Mapping[str, Sequence[tuple[float, float]]]
    section: str = "Training"


@dataclass(frozen=True)
class Pictures:
    title: str
    images: Sequence[np.ndarray]  # each (height, width) or (height, width, 3) uint8
    section: str = "Levels"


type Figure = Chart | Pictures
