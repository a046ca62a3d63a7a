"""Setting the parameters of any single Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from calib.models.black_box import Setter
from calib.models.distribution import ClippedGaussian


class WithParameters(gymnasium.Wrapper, RecordConstructorArgs):
    """Holds parameters at `values`, but for those that each episode draws from a distribution."""

    def __init__(
        self,
        env: gymnasium.Env,
        setter: Setter,
        values: Mapping[str, float],
        distribution: ClippedGaussian | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, setter=setter, values=values, distribution=distribution
        )
        gymnasium.Wrapper.__init__(self, env)
        self._setter, self._values, self._distribution = setter, dict(values), distribution
        self._rng, self._built = np.random.default_rng(), False

    def assign(self, values: Mapping[str, float]) -> None:
        self._values |= values
        if self._built and self._values:
            self._setter(self.unwrapped, dict(self._values))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if not self._built:  # PyBullet has no bodies to change until its first reset
            self.env.reset(seed=seed, options=options)
            self._built = True
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])
        self.assign(self._distribution.draw_named(self._rng) if self._distribution else {})
        result = self.env.reset(seed=seed, options=options)
        self.assign({})  # a reset may have restored the environment's own values
        return result
