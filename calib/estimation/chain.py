"""Least squares over a chain of states, in linear time through a banded Cholesky factor."""

import numpy as np
import scipy  # its submodules load on first use, which a fit to clean data is spared

_DAMPING = 1e-3  # holds a state that nothing measures


class Chain:
    """Minimises, over x,

        |known * (misfits + x)|^2 + |defects + jacobians @ x[k] - links * x[k + 1]|^2

    `starts` are the nodes k that a step leads on from; `jacobians` is (steps, n, n), `links` is
    (steps, n) and `known` is (nodes, n).
    """

    def __init__(
        self, starts: np.ndarray, jacobians: np.ndarray, links: np.ndarray, known: np.ndarray
    ) -> None:
        self.starts, self.jacobians = starts, jacobians
        self.links, self.known = links[:, :, None], known[:, :, None]
        nodes, n = known.shape
        # Each node's block column: its own block, the next node's, and zeros to pad the band.
        columns, diagonal = np.zeros((nodes, 3 * n, n)), np.arange(n)
        columns[starts, :n] = jacobians.mT @ jacobians
        columns[starts, n : 2 * n] = -self.links * jacobians
        own = known + _DAMPING
        own[starts + 1] += links**2
        columns[:, diagonal, diagonal] += own
        band = columns[:, np.arange(2 * n)[:, None] + diagonal, diagonal].swapaxes(0, 1)
        self._factor = scipy.linalg.cholesky_banded(
            band.reshape(2 * n, -1), lower=True, check_finite=False
        )

    def solve(self, misfits: np.ndarray, defects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each last-axis column: the best x, and what it leaves, (nodes, 2n), misfits first."""
        starts, pull = self.starts, self.known * misfits
        pull[starts] += self.jacobians.mT @ defects
        pull[starts + 1] -= self.links * defects
        flat = pull.reshape(-1, pull.shape[-1])
        moves = -scipy.linalg.cho_solve_banded(
            (self._factor, True), flat, check_finite=False
        ).reshape(pull.shape)
        left = np.zeros_like(moves)
        left[starts] = defects + self.jacobians @ moves[starts] - self.links * moves[starts + 1]
        return moves, np.hstack([self.known * (misfits + moves), left])
