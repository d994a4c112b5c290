"""Models compared by their errors on held-out rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from inferreg.arguments import PerRow
from inferreg.data.block import Block, as_proportions
from inferreg.data.design import MemoryDesign
from inferreg.data.schema import effect_key
from inferreg.errors import (
    DataError,
    FitError,
    FormulaError,
    InferregError,
    check_choice,
    count,
    listing,
    warn,
)
from inferreg.inference.classification import ROC, roc_curve
from inferreg.models.base import Model
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, canvas
from inferreg.results.base import Results
from inferreg.selection.entries import Entry, agreed, assign_folds, on_shared_rows
from inferreg.selection.losses import AUC, Loss, RowLoss, discordance, loss_of

Unfitted = Model | tuple[Model, Mapping[str, Any]]
"""An unfitted model, or a pair of one and the options of its `fit`."""
Failures = dict[Any, dict[int, InferregError]]
"""By model and fold, why a fit failed."""


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayable):
    """Each model's mean loss on rows that it was not fitted to.

    Attributes
    ----------
    table
        A row for each model: the mean `loss`, its standard error `se`, and the loss's name,
        `measure`. If the losses can be compared, also the `difference` from the least, and
        `difference_se`, which is paired by fold. Under ``loss="auc"``, also the `auc`.
    fold_losses
        The mean loss in each fold, with a column for each model.
    folds
        The fold of each row used.
    predictions
        Each row's prediction by each model fitted without its fold; NaN where there is none.
        ``predictions[name]`` is a Series, or a frame for a model of several classes or quantiles.
    nobs
        The number of rows scored, counting frequency weights.
    """

    table: pd.DataFrame
    fold_losses: pd.DataFrame
    folds: pd.Series
    predictions: pd.DataFrame
    nobs: int
    notes: tuple[str, ...]
    _responses: dict[Any, Array]
    _weights: Array
    _sampling: Array
    _groups: Array | None

    @property
    def loss(self) -> pd.Series:
        """Each model's mean loss."""
        return self.table["loss"].copy()

    @property
    def se(self) -> pd.Series:
        """The standard error of each `loss`."""
        return self.table["se"].copy()

    @property
    def best(self) -> Any:
        """The name of the model with the least loss. Absent if the losses cannot be compared."""
        if "difference" not in self.table:
            raise AttributeError(_INCOMPARABLE)
        return self.table["loss"].idxmin()

    def roc(self, name: Any = None) -> ROC:
        """The ROC curve of a binary model's out-of-fold predictions, with all folds together.

        Any `groups` are the clusters of the area's standard error.

        Parameters
        ----------
        name
            The model, if there are several.

        Returns
        -------
        ROC
        """
        name = self.table.index[0] if name is None and len(self.table) == 1 else name
        check_choice("name", name, self._responses)
        p, y = self.predictions[name].to_numpy(), self._responses[name]
        if p.ndim > 1 or not ((y >= 0) & (y <= 1)).all():
            raise DataError(f"An ROC curve needs a binary model, which {name!r} is not.")
        known = ~np.isnan(p)
        p, y, weights, unit = (each[known] for each in (p, y, self._weights, self._sampling))
        clusters = [] if self._groups is None else [self._groups[known]]
        return roc_curve(p, p, weights * (1 - y), weights * y, unit, clusters)

    def summary(self) -> Report:
        """The table, and how it was made."""
        note = f"{count(self.nobs, 'row')} in {len(self.fold_losses):,} folds."
        if "difference" in self.table and len(self.table) > 1:
            note += f" The least loss is that of {self.best}."
        return Report("Cross-Validation", [Table.from_frame(self.table)], [note, *self.notes])

    def _draw_losses(self, ax: Any) -> Any:
        table = self.table
        ax, rows = canvas.axes(ax, 1.4 + 0.35 * len(table)), np.arange(len(table))
        ax.errorbar(table["loss"], rows, xerr=table["se"], fmt="o", color=canvas.BLUE)
        canvas.guide(ax.axvline, table["loss"].min())
        ax.set_yticks(rows, map(canvas.plain, table.index))
        ax.set_ylim(len(table) - 0.5, -0.5)
        return canvas.titled(ax, "Cross-validated loss, ± one standard error", "")


_INCOMPARABLE = (
    "The models differ in their losses or responses, so they are not ranked. To rank them, give "
    "them one response and pass loss=."
)


@dataclass
class _HeldOut:
    """A model's loss on each row while that was held out, and its prediction of each outcome."""

    losses: Array
    predictions: dict[Any, Array]
    measure: str = ""


def cross_validate(
    models: Unfitted | Mapping[Any, Unfitted],
    folds: PerRow = 10,
    groups: PerRow = None,
    seed: int | None = 0,
    *,
    loss: str | RowLoss | None = None,
) -> CrossValidation:
    """Compare models by k-fold cross-validation, on the same folds of the rows that all can use.

    Each model is made anew in each fold, so knots, levels and penalties are learnt without the
    held-out rows. With fold means mₖ of weight wₖ, the loss is m = Σwₖmₖ/Σwₖ, and its standard
    error is the root of Σwₖ(mₖ − m)²/Σwₖ/(K − 1).

    A fold that some model cannot be fitted without, as when the other rows separate, is scored for
    none, with a warning. A model that would cost the others most of the folds gets NaN instead.

    Parameters
    ----------
    models
        A dict of unfitted models by name, or one model. For options of `fit`, give a pair:
        ``(quantreg("y ~ x", df), {"q": 0.9})``.
    folds
        How many; "loo" for one row or group in each; or each row's fold, given as `groups` are.
    groups
        Rows to keep in the same fold: a column's name, a Series or an array. The folds that choose
        a penalty keep them together too.
    seed
        Chooses the folds.
    loss
        By default each model's own: squared error, deviance or check loss. Otherwise "squared",
        "absolute", or a function of the response and the prediction that gives each row's loss.
        For classes, also "misclassification", "brier", "log", or "auc", whose loss is one less
        the area under each fold's ROC curve.

    Returns
    -------
    Each model's loss with its standard error, and the `best`.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> flat, line = ir.ols("foodexp ~ 1", engel), ir.ols("foodexp ~ income", engel)
    >>> ir.cross_validate({"flat": flat, "line": line}, folds=5).best
    'line'
    """
    chosen = None if loss is None else loss_of(loss)
    entries, index, notes = on_shared_rows(models)
    first = next(iter(entries.values()))
    fold = assign_folds(first, folds, groups, seed)
    counts, weights = (agreed(entries, name) for name in ("counts", "weights"))
    sampling = np.ones(len(fold)) if weights is None else first.column(attrgetter("sampling"))
    if counts is None:
        raise DataError("The models have different freq_weights. Give them the same.")
    if weights is None:
        weights = counts
        notes.append("The models' weights differ, so the losses are averaged without them.")

    codes = None if groups is None else first.codes(groups)
    held, failures = _held_out(entries, fold, codes, chosen)
    ranked, lost = _spared(failures, fold.max() + 1)
    usable = ~np.isin(fold, lost)
    matrix = np.array([held[name].losses for name in ranked])
    unscored = np.isnan(matrix) & usable
    scored = usable & ~unscored.any(axis=0) & (weights > 0)
    notes += _failure_notes(failures, ranked) + _unscored_notes(unscored, ranked, fold[scored])
    responses = {name: entry.column(attrgetter("y")) for name, entry in entries.items()}
    if chosen is AUC:
        matrix, more = _by_discordance(
            responses, {k: held[k] for k in ranked}, weights, fold, scored
        )
        scored, notes = scored & ~np.isnan(matrix).any(axis=0), notes + more
    by_fold, shares = _fold_means(matrix[:, scored], weights[scored], fold[scored])
    by_fold.columns = pd.Index(ranked, tupleize_cols=False)
    names = pd.Index(list(entries), tupleize_cols=False)
    by_fold = by_fold.reindex(columns=names)
    table = pd.DataFrame(
        dict(zip(("loss", "se"), _mean_and_error(by_fold, shares), strict=True)), names
    )
    alike = len({held[name].measure for name in ranked}) == 1
    if alike and agreed({name: entries[name] for name in ranked}, "y") is not None:
        gaps = by_fold.sub(by_fold.iloc[:, table["loss"].argmin()], axis=0)
        table["difference"], table["difference_se"] = _mean_and_error(gaps, shares)
    else:
        notes.append(_INCOMPARABLE)
    table["measure"] = [each.measure for each in held.values()]
    if chosen is AUC:
        table.insert(0, "auc", 1 - table["loss"])
    folds = pd.Series(fold, index, name="fold")
    nobs, predictions = round(counts[scored].sum()), _predictions(held, index)
    return CrossValidation(
        table, by_fold, folds, predictions, nobs, tuple(notes), responses, weights, sampling, codes
    )


def _predictions(held: dict[Any, _HeldOut], index: pd.Index) -> pd.DataFrame:
    columns = {
        (name, outcome): values
        for name, each in held.items()
        for outcome, values in (each.predictions or {"": each.losses}).items()
    }
    frame = pd.DataFrame(columns, index)
    if all(outcome == "" for _, outcome in columns):
        frame.columns = pd.Index(list(held), tupleize_cols=False)
    return frame


def _held_out(
    entries: dict[Any, Entry], fold: Array, codes: Array | None, loss: Loss | None
) -> tuple[dict[Any, _HeldOut], Failures]:
    """By model: what it made of the held-out rows, and the fits that failed."""
    unknown = partial(np.full, len(fold), np.nan)
    found = {name: _HeldOut(unknown(), defaultdict(unknown)) for name in entries}
    failures: Failures = {name: {} for name in entries}
    for k, name in progress(list(product(range(fold.max() + 1), entries)), "Cross-validating"):
        entry, held, result = entries[name], fold == k, None
        try:
            result = entry.fit(~held, codes)
            _hold_out(entry, result, held, loss, found[name])
        except InferregError as error:
            placed = type(error)(f"In {name!r}, with fold {k} held out: {error}")
            if result is not None or not isinstance(error, FitError | DataError | FormulaError):
                raise placed from None
            failures[name][k] = placed
    return found, failures


def _spared(failures: Failures, size: int) -> tuple[list[Any], list[int]]:
    """The models to compare, and the folds lost to them. Those that fail most give way first."""
    ranked = list(failures)
    while True:
        lost = sorted({k for name in ranked for k in failures[name]})
        if size - len(lost) >= max(2, size / 2 if len(ranked) > 1 else 0):
            return ranked, lost
        worst = max(ranked, key=lambda name: len(failures[name]))
        ranked.remove(worst)
        if not ranked:
            raise next(iter(failures[worst].values()))


def _failure_notes(failures: Failures, ranked: list[Any]) -> list[str]:
    notes = []
    for name, errors in failures.items():
        if errors:
            outcome = (
                "Those folds are not scored for any model, which may flatter this one."
                if name in ranked
                else "It is left out of the comparison."
            )
            notes.append(
                f"{name!r} could not be fitted in {count(len(errors), 'fold')} "
                f"({listing(errors)}). {outcome} {next(iter(errors.values()))}"
            )
            warn(notes[-1])
    return notes


def _hold_out(entry: Entry, result: Results, held: Array, loss: Loss | None, to: _HeldOut) -> None:
    """Record the loss and prediction of each held-out row that can be predicted."""
    whole, outcomes = entry.model.design, result._outcomes
    to.measure = result.fit.loss_name if loss is None else loss.name
    # The fold's design has evaluated every row, so lags, offsets and weights stay with theirs.
    design = result.design
    assert isinstance(design, MemoryDesign)
    rows = whole.in_source(entry.positions[held])
    known = design.rows.at(rows).per_row(partial(_predictable, result))
    if known.any():
        at = np.flatnonzero(held)[known]
        to.losses[at], *columns = (
            design.rows.at(rows[known]).per_row(partial(_scored, result, loss)).T
        )
        for outcome, column in zip([""] if outcomes is None else outcomes, columns, strict=True):
            to.predictions[outcome][at] = column


def _predictable(result: Results, block: Block) -> Array:
    """Whether the fit saw each row's levels, and its prediction is estimable."""
    schema = result.schema
    codes = [
        *(v for each, v in zip(schema.variables, block.values, strict=False) if each.levels),
        *(block.extras[effect_key(each.code)] for each in schema.effects if each.levels),
        *([block.y] if schema.responses[0].levels else []),
    ]
    known = reduce(np.logical_and, (each >= 0 for each in codes), np.ones(block.n, dtype=bool))
    return (
        known & result.fit.predictable(block) if result.fit.null.size or schema.absorbed else known
    )


def _scored(result: Results, loss: Loss | None, block: Block) -> Array:
    """Each row's loss, and after it the prediction."""
    prediction = result.fit.predict(block)
    if loss is None:
        return np.column_stack([result.fit.loss(block), prediction])
    if scale := result.fit.response.scale_name:
        raise InferregError(
            f"{result.model_name} predicts {scale.lower()}, which no loss can score. Compare the aic."
        )
    if prediction.ndim > 1 and not result.fit.response.several:
        raise InferregError("loss= needs one prediction for each row. Give each q its own model.")
    return np.column_stack([loss(as_proportions(block).y.copy(), prediction.copy()), prediction])


def _by_discordance(
    responses: dict[Any, Array],
    held: dict[Any, _HeldOut],
    weights: Array,
    fold: Array,
    scored: Array,
) -> tuple[Array, list[str]]:
    """For each model, each row's share in the loss: one less the AUC of its fold. And any note."""
    losses = np.full((len(held), len(fold)), np.nan)
    folds = pd.Series(fold).groupby(np.where(scored, fold, np.nan)).indices
    for own, (name, found) in zip(losses, held.items(), strict=True):
        y, prediction = responses[name], found.predictions[""]
        for rows in folds.values():
            own[rows] = discordance(y[rows], prediction[rows], weights[rows])
    lost = len(np.unique(fold[scored & np.isnan(losses).any(axis=0)]))
    if len(folds) - lost < 2:
        raise DataError("An AUC needs both classes in a fold. Use fewer folds, or loss='brier'.")
    if not lost:
        return losses, []
    warn(
        note := f"Not scored: {count(lost, 'fold')} with one class, and so no AUC. Use fewer folds."
    )
    return losses, [note]


def _unscored_notes(unscored: Array, names: list[Any], scored_folds: Array) -> list[str]:
    if not unscored.any():
        return []
    cause = (
        f"{listing([name for name, rows in zip(names, unscored, strict=True) if rows.any()])} "
        f"cannot predict {count(unscored.any(axis=0).sum(), 'held-out row')}, whose levels or "
        "combinations of predictors the other folds lack."
    )
    if len(np.unique(scored_folds)) < 2:
        raise FitError(f"{cause} Leave that factor out, or do not group by it.")
    warn(note := f"{cause} Those rows are not scored for any model.")
    return [note]


def _fold_means(losses: Array, weights: Array, fold: Array) -> tuple[pd.DataFrame, Array]:
    """Each model's mean loss in each fold that has rows, and each fold's share of the weight."""
    present, fold = np.unique(fold, return_inverse=True)
    totals = np.bincount(fold, weights)
    means = np.column_stack([np.bincount(fold, weights * each) / totals for each in losses])
    return pd.DataFrame(means, pd.Index(present, name="fold")), totals / totals.sum()


def _mean_and_error(by_fold: pd.DataFrame, shares: Array) -> tuple[Array, Array]:
    values = by_fold.to_numpy()
    mean = shares @ values
    with np.errstate(invalid="ignore"):
        return mean, np.sqrt(shares @ (values - mean) ** 2 / (len(shares) - 1))
