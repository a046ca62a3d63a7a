"""The plots in docs/benchmarks.md, from the recorded results."""

import matplotlib.pyplot as plt
import numpy as np
from common import ROOT, Results

from calib.grounding.config import GaratConfig


def save(name: str, x_label: str, y_label: str) -> None:
    plt.xlabel(x_label)
    plt.ylabel(y_label)
    plt.legend(frameon=False)
    plt.gcf().set_size_inches(6, 3.4)
    plt.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=100, bbox_inches="tight")
    plt.close()


def grounding() -> None:
    rows = [
        row for row in Results("grounding_error", resume=True).rows() if row["gap"] == "heavy-pole"
    ]
    shares = {
        backend: np.array(
            [np.divide(r["errors"], r["errors"][0]) for r in rows if r["backend"] == backend]
        )
        for backend in ("garat", "gat")
    }
    curves, rounds = shares["garat"], GaratConfig.rounds
    plt.semilogy(curves.mean(axis=0)[: rounds + 1], label="GARAT")
    plt.semilogy(
        range(rounds, curves.shape[1]), curves.mean(axis=0)[rounds:], label="its refinement"
    )
    plt.fill_between(range(curves.shape[1]), curves.min(axis=0), curves.max(axis=0), color="0.85")
    plt.axhline(shares["gat"].min(axis=1).mean(), color="black", linestyle="--", label="GAT, tuned")
    save("grounding", "updates of the transformer", "error / ungrounded error")


def clone() -> None:
    for row in Results("levels", resume=True).rows():
        if row["study"] == "clone":
            plt.plot(
                200 * np.arange(len(row["kl"])),
                row["kl"],
                label=f"{row['view']}, seed {row['seed']}",
            )
    save("clone", "updates", "KL(planner || clone), nats")


if __name__ == "__main__":
    grounding()
    clone()
