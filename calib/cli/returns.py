"""Policies' returns on the terminal."""

import numpy as np

from calib.api.evaluate import Evaluation


def print_evaluation(result: Evaluation) -> None:
    episodes, length = len(result.returns), np.mean(result.lengths)
    print(f"{'Environment':<16}{result.env}")
    print(f"{'Return':<16}{result.mean:,.1f} +- {result.std:,.1f} between episodes")
    print(f"{'Episodes':<16}{episodes:,}, of {length:,.0f} steps on average")
    if result.d4rl_score is not None:
        print(f"{'D4RL score':<16}{result.d4rl_score:.1f}")


def print_seeds(results: dict[int, Evaluation]) -> None:
    means = [result.mean for result in results.values()]
    for seed, mean in zip(results, means, strict=True):
        print(f"{f'Seed {seed}':<16}{mean:,.1f}")
    print(f"{'Return':<16}{np.mean(means):,.1f} +- {np.std(means):,.1f} between seeds")
