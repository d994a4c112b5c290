"""The losses by which any model's predictions can be scored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from inferreg.errors import DataError, InferregError, check_choice
from inferreg.inference.classification import roc_curve
from inferreg.records import Array

RowLoss = Callable[[Array, Array], Any]


class Loss(NamedTuple):
    """A loss of each row, given its response and its prediction.

    Attributes
    ----------
    one, several
        The loss where one number is predicted, and where the probabilities of classes are.
    binary
        Whether one number must be the probability of an event.
    """

    name: str
    one: RowLoss
    several: RowLoss | None = None
    binary: bool = False

    def __call__(self, y: Array, prediction: Array) -> Array:
        function = self.one if prediction.ndim == 1 else self.several
        if function is None:
            raise InferregError(
                "With several classes, use the model's own loss, 'misclassification', 'brier' or 'log'."
            )
        if self.binary and prediction.ndim == 1 and not ((y >= 0) & (y <= 1)).all():
            raise DataError(f"The loss {self.name!r} needs a response in classes. Choose another.")
        values = np.asarray(function(y, prediction), dtype=float)
        if values.shape != y.shape:
            raise InferregError(
                "loss must give a value for each row, not their mean: lambda y, p: abs(y - p)."
            )
        if np.isnan(values)[~np.isnan(prediction).reshape(len(y), -1).any(axis=1)].any():
            raise InferregError("loss gave NaN. It must give a number for every prediction.")
        return values


def _own(y: Array, probabilities: Array) -> Array:
    """The probability of each row's own class."""
    return probabilities[np.arange(len(y)), y.astype(np.intp)]


def _log_loss(y: Array, p: Array) -> Array:
    from scipy.special import xlog1py, xlogy

    p = p.clip(0, 1)
    return -xlogy(y, p) - xlog1py(1 - y, -p)


AUC = Loss("1 - AUC", lambda y, p: p * 0, binary=True)
"""Its rows only say whether they can be scored: the loss is a whole fold's, from `discordance`."""

_LOSSES = {
    "squared": Loss("squared error", lambda y, p: (y - p) ** 2),
    "absolute": Loss("absolute error", lambda y, p: np.abs(y - p)),
    "misclassification": Loss(
        "misclassification",
        lambda y, p: np.where(p > 0.5, 1 - y, y),
        lambda y, p: y != p.argmax(axis=1),
        binary=True,
    ),
    "brier": Loss(
        "Brier score",
        lambda y, p: y * (1 - p) ** 2 + (1 - y) * p**2,
        lambda y, p: np.vecdot(p, p) - 2 * _own(y, p) + 1,
        binary=True,
    ),
    "log": Loss("log loss", _log_loss, lambda y, p: _log_loss(np.ones(1), _own(y, p)), binary=True),
    "auc": AUC,
}


def loss_of(given: str | RowLoss) -> Loss:
    """The loss that the user named or wrote."""
    if not callable(given):
        check_choice("loss", given, _LOSSES)
        return _LOSSES[given]
    name = getattr(given, "__name__", "")
    return Loss(name if name.isidentifier() else "given loss", given, given)


def discordance(y: Array, prediction: Array, weights: Array) -> float:
    """One less the area under the ROC curve; NaN if the rows are all of one class."""
    others, events = weights * (1 - y), weights * y
    if not (others.any() and events.any()):
        return np.nan
    return 1 - roc_curve(prediction, prediction, others, events).auc
