"""From rows of results to the cells of a table."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

Table = list[list[str]]  # the first row is the header
NOT_RUN = "not run"


def grid(**axes: Iterable) -> list[dict]:
    """A job for each combination."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def pick(rows: list[dict], **wanted: object) -> list[dict]:
    return [row for row in rows if wanted.items() <= row.items()]


def column(rows: list[dict], key: str, **wanted: object) -> list:
    return [row[key] for row in pick(rows, **wanted) if key in row]


def distinct(rows: list[dict], key: str) -> list:
    return list(dict.fromkeys(column(rows, key)))


def number(value: float) -> str:
    """Two significant digits, or a whole number."""
    if 0 < abs(value) < 1e-4:
        return f"{value:.0e}".replace("e-0", "e-")
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:.2g}"


def middle(values: Sequence[float], unit: str = "") -> str:
    """The median, with the range if there are several."""
    if not len(values):
        return NOT_RUN
    low, median, high = (number(x) for x in np.quantile(values, [0, 0.5, 1]))
    return f"{median}{unit}" + (f" ({low} to {high})" if len(values) > 1 else "")


def scaled_return(returns: Sequence[float], zero: Sequence[float], one: Sequence[float]) -> str:
    """The mean and deviation, and the mean on the scale from `zero`'s to `one`'s."""
    if not returns:
        return NOT_RUN
    text = number(np.mean(returns)) + (
        f" ± {number(np.std(returns, ddof=1))}" if returns[1:] else ""
    )
    if zero and one and (gap := np.mean(one) - np.mean(zero)):
        text += f" ({(np.mean(returns) - np.mean(zero)) / gap:.2f})"
    return text


def scaled_by_seed(returns: Sequence[float], zero: Sequence[float], one: Sequence[float]) -> str:
    """The median of the returns, each scaled from its own `zero` to its `one`, and the returns."""
    if not returns or not len(returns) == len(zero) == len(one):
        return NOT_RUN
    scaled = np.subtract(returns, zero) / np.subtract(one, zero)
    return f"**{np.median(scaled):.2f}** ({' / '.join(map(number, returns))})"


def markdown(table: Table) -> str:
    header, *body = (f"| {' | '.join(row)} |\n" for row in table)
    return "".join([header, "|---" * len(table[0]) + "|\n", *body])
