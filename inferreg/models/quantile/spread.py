"""How the spread of the response changes from row to row.

Its log is taken to be linear in the columns, and in the logs of a row's leverage and weight. That
is fitted to the distances from the median: by least squares on their logs, and then by one step of
a bounded score, which is about twice as efficient.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inferreg.core.curvature import Curvature
from inferreg.data.block import Block
from inferreg.data.rows import Rows
from inferreg.models.quantile.density import copies
from inferreg.models.quantile.rows import squares
from inferreg.models.quantile.solver import QuantileFit
from inferreg.records import Array

_ROWS_FOR_A_COLUMN = 10

_KNEE = 8.0
"""The score is e²/(this + e²), for a distance e in units of the geometric mean."""

_OTHERS = 3
"""The predictors beside the columns: a constant, and the logs of leverage and weight."""


def with_spread(median: QuantileFit, rows: Rows, curvature: Curvature) -> tuple[Rows, float]:
    """The rows with their "leverage", and their weighted residuals' "spread", in `extras`.

    The number is the variance of the log of a spread that is estimated from one row.
    """
    root, (total, weighted) = median.root, rows.reduce(_total_weight)
    rows = rows.mapped(partial(_prepared, median, curvature, total)).cached()
    products = rows.reduce(partial(_normal_equations, root))
    (logs, off), gram = products[:, :2].T, np.eye(len(products))
    if not off[0]:
        return rows.mapped(partial(_Spread(root, 0 * off, 0.0).given, 0.0)), 0.0
    gram[:, :_OTHERS], gram[:_OTHERS] = products[:, 2:], products[:, 2:].T
    if weighted:
        gram[_OTHERS:, _OTHERS:] = curvature.of_rows(rows, [copies])[0]
    # The constant is usually among the columns too, and equal weights have logs of zero.
    ridged = gram + np.diag(1e-11 * np.append([median.nobs] * _OTHERS, gram.diagonal()[_OTHERS:]))
    level = logs[0] / off[0]
    spread = _Spread(root, np.linalg.solve(ridged, logs - level * off), level)
    scores, powers = rows.reduce(spread.scores)
    mean, square = scores[0] / off[0], powers / off[0]
    slope = score_slope(mean, square)
    step = np.linalg.solve(ridged, scores - mean * off) / slope
    coefficients, variance = spread.coefficients + step, max(square - mean**2, 0) / slope**2
    # With few rows for each column, departures are kept only as far as they exceed chance.
    crowding = min(_ROWS_FOR_A_COLUMN * median.rank / median.nobs, 1)
    chance = crowding * max(median.rank - 3, 0) * variance
    kept = 1 - chance / max(float(coefficients @ gram @ coefficients), chance, 1e-300)
    spread = replace(spread, coefficients=coefficients)
    return rows.mapped(partial(spread.given, float(kept))), variance


@dataclass(frozen=True, eq=False)
class _Spread:
    """The log of the spread: a common `level`, and the `coefficients` of departures from it."""

    root: Array
    coefficients: Array
    level: float

    def _departures(self, block: Block) -> Array:
        others, columns = self.coefficients[:_OTHERS], self.coefficients[_OTHERS:]
        return others @ _others(block) + block.dot(self.root @ columns)

    def scores(self, block: Block) -> tuple[Array, float]:
        """The predictors' products with the scores, and the sum of the scores' squares."""
        scores = distance_scores(block, np.exp(self.level + self._departures(block)))
        counted = scores * copies(block)
        return _products(self.root, block, counted), counted @ scores

    def given(self, kept: float, block: Block) -> Block:
        """The rows with their spread, with so much of the departures that are not due to weights.

        A level's spread is drawn to the common one as if by one more row.
        """
        weighted = self.coefficients[2] * block.extras["log_weight"]
        departures = kept * (self._departures(block) - weighted) / (1 + block.extras["leverage"])
        return block.with_(
            extras=block.extras | {"spread": np.exp(self.level + weighted + departures)}
        )


def distance_scores(block: Block, spread: Array) -> Array:
    """A bounded score of each row's distance from the median, which is 0 for rows on it."""
    return 1 - _KNEE / (_KNEE + (block.extras["from_median"] / spread) ** 2)


def score_slope(mean: float, square: float) -> float:
    """How fast the mean score rises with the log of the spread, given its first two moments."""
    return max(2 * (mean - square), 0.05)


def _total_weight(block: Block) -> tuple[float, bool]:
    return float(block.row_weights.sum()), block.precision is not None


def _prepared(median: QuantileFit, curvature: Curvature, total: float, block: Block) -> Block:
    block = block.with_()
    lengths, precision = squares(curvature, block), block.row_precision
    # The block is this view's own, and a new one would have to form its columns again.
    block.extras = block.extras | {
        "from_median": median.residuals(block) * precision,
        "leverage": lengths * precision * (1.0 if block.sampling is None else block.sampling),
        "remoteness": np.log1p(lengths * total),
        "log_weight": np.log(precision * median.nobs / total),
    }
    return block


def _others(block: Block) -> Array:
    return np.array([np.ones(block.n), block.extras["remoteness"], block.extras["log_weight"]])


def _products(root: Array, block: Block, values: Array) -> Array:
    return np.concatenate([_others(block) @ values, root.T @ block.tdot(values)])


def _normal_equations(root: Array, block: Block) -> Array:
    """The predictors' products with log distance, with being off the fit, and with the `_others`.

    Rows that lie on the median fit say nothing of the spread, and so count as ordinary ones.
    """
    distances, counts = np.abs(block.extras["from_median"]), copies(block)
    off = distances > 0
    values = np.vstack([np.log(np.where(off, distances, 1)), off, _others(block)]) * counts
    return _products(root, block, values.T)
