"""Models compared by their errors on held-out rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inferreg.data.block import Block, as_proportions
from inferreg.data.design import MemoryDesign
from inferreg.data.folds import fold_of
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
from inferreg.models.base import Model
from inferreg.progress import progress
from inferreg.records import Array
from inferreg.report import Displayable, Report, Table, canvas
from inferreg.results.base import Results

Loss = Callable[[Array, Array], Any]
Failures = dict[Any, dict[int, InferregError]]
"""By model and fold, why a fit failed."""


def _misclassified(y: Array, prediction: Array) -> Array:
    if prediction.ndim > 1:
        return y != prediction.argmax(axis=1)
    if not ((y >= 0) & (y <= 1)).all():
        raise DataError("loss='misclassification' needs a response in classes. Choose another.")
    return np.where(prediction > 0.5, 1 - y, y)


_LOSSES: dict[str, tuple[str, Loss]] = {
    "squared": ("squared error", lambda y, prediction: (y - prediction) ** 2),
    "absolute": ("absolute error", lambda y, prediction: np.abs(y - prediction)),
    "misclassification": ("misclassification", _misclassified),
}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Displayable):
    """Each model's mean loss on rows that it was not fitted to.

    Attributes
    ----------
    table
        A row for each model: the mean `loss`, its standard error `se`, and the loss's name,
        `measure`. If the losses can be compared, also the `difference` from the least, and
        `difference_se`, which is paired by fold.
    fold_losses
        The mean loss in each fold, with a column for each model.
    folds
        The fold of each row used.
    nobs
        The number of rows scored, counting frequency weights.
    """

    table: pd.DataFrame
    fold_losses: pd.DataFrame
    folds: pd.Series
    nobs: int
    notes: tuple[str, ...]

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


class _Entry(NamedTuple):
    """A model, the options of its `fit`, and the positions of the shared rows among its own."""

    model: Any
    options: Mapping[str, Any]
    positions: Array

    def column(self, read: Callable[[Block], Array | None]) -> Array:
        """Something of each shared row; ones where `read` gives None."""
        values = read(as_proportions(self.model.design.rows.collect("cross_validate")))
        return np.ones(len(self.positions)) if values is None else values[self.positions]


def cross_validate(
    models: Any,
    folds: Any = 10,
    groups: Any = None,
    seed: int | None = 0,
    *,
    loss: str | Loss | None = None,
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
        Rows to keep in the same fold: a column's name, a Series or an array.
    seed
        Chooses the folds.
    loss
        By default each model's own: squared error, deviance or check loss. Otherwise "squared",
        "absolute", "misclassification", or a function of the response and the prediction that
        gives each row's loss.

    Examples
    --------
    >>> import inferreg as ir
    >>> engel = ir.datasets.load("engel")
    >>> flat, line = ir.ols("foodexp ~ 1", engel), ir.ols("foodexp ~ income", engel)
    >>> ir.cross_validate({"flat": flat, "line": line}, folds=5).best
    'line'
    """
    if not (loss is None or callable(loss)):
        check_choice("loss", loss, _LOSSES)
    entries, index, notes = _on_shared_rows(models)
    first = next(iter(entries.values()))
    fold = _assign_folds(first, folds, groups, seed)
    counts, weights = (_agreed(entries, name) for name in ("counts", "weights"))
    if counts is None:
        raise DataError("The models have different freq_weights. Give them the same.")
    if weights is None:
        weights = counts
        notes.append("The models' weights differ, so the losses are averaged without them.")

    losses, measures, failures = _losses(entries, fold, loss)
    ranked, lost = _spared(failures, fold.max() + 1)
    usable = ~np.isin(fold, lost)
    matrix = np.array([losses[name] for name in ranked])
    unscored = np.isnan(matrix) & usable
    scored = usable & ~unscored.any(axis=0) & (weights > 0)
    notes += _failure_notes(failures, ranked) + _unscored_notes(unscored, ranked, fold[scored])
    by_fold, shares = _fold_means(matrix[:, scored], weights[scored], fold[scored])
    by_fold.columns = pd.Index(ranked, tupleize_cols=False)
    names = pd.Index(list(entries), tupleize_cols=False)
    by_fold = by_fold.reindex(columns=names)
    table = pd.DataFrame(
        dict(zip(("loss", "se"), _mean_and_error(by_fold, shares), strict=True)), names
    )
    alike = len({measures[name] for name in ranked}) == 1
    if alike and _agreed({name: entries[name] for name in ranked}, "y") is not None:
        gaps = by_fold.sub(by_fold.iloc[:, table["loss"].argmin()], axis=0)
        table["difference"], table["difference_se"] = _mean_and_error(gaps, shares)
    else:
        notes.append(_INCOMPARABLE)
    table["measure"] = [measures.get(name, "") for name in entries]
    folds = pd.Series(fold, index, name="fold")
    return CrossValidation(table, by_fold, folds, round(counts[scored].sum()), tuple(notes))


def _on_shared_rows(models: Any) -> tuple[dict[Any, _Entry], pd.Index, list[str]]:
    """The models on the rows that all of them keep, those rows' labels, and a note of any lost."""
    pairs = {}
    for name, given in (models if isinstance(models, Mapping) else {"model": models}).items():
        pairs[name] = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
        if not (isinstance(pairs[name][0], Model) and isinstance(pairs[name][1], Mapping)):
            raise InferregError(
                f"cross_validate takes a dict of unfitted models, but got a {type(given).__name__}. "
                "Write {'line': ols('y ~ x', df)}, or (model, {'q': 0.9}) for options of fit."
            )
    if not pairs:
        raise InferregError("There are no models to compare. Pass {'line': ols('y ~ x', df)}.")
    labels = [model.design.frame("cross_validate").index for model, _ in pairs.values()]
    keys = _row_keys([model.design for model, _ in pairs.values()], labels)
    shared = reduce(lambda rows, other: rows[rows.isin(other)], keys[1:], keys[0])
    entries = {
        name: _Entry(model, options, key.get_indexer(shared))
        for (name, (model, options)), key in zip(pairs.items(), keys, strict=True)
    }
    if len(shared) < 2:
        raise DataError("The models have no rows in common. Make them from the same table.")
    for response in {entry.model.endog_names for entry in entries.values()}:
        alike = {k: entry for k, entry in entries.items() if entry.model.endog_names == response}
        if _agreed(alike, "y") is None:
            raise DataError(
                f"{listing(alike)} have different values of {response} on the same rows. Make the "
                "models from the same table."
            )
    lost = max(map(len, keys)) - len(shared)
    notes = [f"{count(lost, 'row')} that only some models can use left out for all."] * (lost > 0)
    return entries, labels[0][keys[0].get_indexer(shared)], notes


def _row_keys(designs: list[Any], labels: list[pd.Index]) -> list[pd.Index]:
    """What identifies each design's rows: their positions in one table, or else their labels."""
    if all(design.source.index.equals(designs[0].source.index) for design in designs):
        return [pd.RangeIndex(d.source.n) if d.kept is None else pd.Index(d.kept) for d in designs]
    if not all(d.schema.labelled and own.is_unique for d, own in zip(designs, labels, strict=True)):
        raise DataError(
            "The models' rows cannot be matched. Make them from the same table, or from frames "
            "whose index has no duplicates."
        )
    return labels


def _agreed(entries: dict[Any, _Entry], attribute: str) -> Array | None:
    """An attribute of the shared rows' blocks, or None if the models differ in it."""
    first, *others = (e.column(lambda block: getattr(block, attribute)) for e in entries.values())
    return first if all(np.array_equal(first, other) for other in others) else None


def _assign_folds(entry: _Entry, folds: Any, groups: Any, seed: int | None) -> Array:
    def codes(spec: Any, what: str) -> Array:
        rows, _ = entry.model.design.grouped({what: spec})
        every = rows.per_row(lambda block: block.extras[what])
        return np.unique(every[entry.positions], return_inverse=True)[1]

    single = isinstance(folds, str) and folds == "loo"
    if not single and (isinstance(folds, str) or np.ndim(folds)):
        if groups is not None:
            raise TypeError("folds= gives each row's fold, so groups= cannot be used as well.")
        single, groups = True, folds
    items = np.arange(len(entry.positions)) if groups is None else codes(groups, "groups")
    if single and not items.any():
        raise DataError("All rows are in one fold or group. Cross-validation needs at least two.")
    return items if single else fold_of(items, int(items.max()) + 1, folds, seed)


def _losses(
    entries: dict[Any, _Entry], fold: Array, loss: str | Loss | None
) -> tuple[dict[Any, Array], dict[Any, str], Failures]:
    """By model: each row's held-out loss, that loss's name, and the fits that failed."""
    losses = {name: np.full(len(fold), np.nan) for name in entries}
    measures: dict[Any, str] = {}
    failures: Failures = {name: {} for name in entries}
    for k, name in progress(list(product(range(fold.max() + 1), entries)), "Cross-validating"):
        entry, held, result = entries[name], fold == k, None
        try:
            result = entry.model.on_rows(entry.positions[~held]).fit(**entry.options)
            losses[name][held], measures[name] = _held_out(entry, result, held, loss)
        except InferregError as error:
            placed = type(error)(f"In {name!r}, with fold {k} held out: {error}")
            if result is not None or not isinstance(error, FitError | DataError | FormulaError):
                raise placed from None
            failures[name][k] = placed
    return losses, measures, failures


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


def _held_out(
    entry: _Entry, result: Results, held: Array, loss: str | Loss | None
) -> tuple[Array, str]:
    """The loss of each held-out row, NaN where it cannot be predicted; and the loss's name."""
    whole = entry.model.design
    if loss is None:
        name, function = result.fit.loss_name, result.fit.loss
    else:
        name, given = _LOSSES[loss] if isinstance(loss, str) else (_name_of(loss), loss)
        function = partial(_given_loss, result, given)
    # The fold's design has evaluated every row, so lags, offsets and weights stay with theirs.
    design = result.design
    assert isinstance(design, MemoryDesign)
    rows = entry.positions[held] if whole.kept is None else whole.kept[entry.positions[held]]
    known = design.rows.at(rows).per_row(partial(_predictable, result))
    values = np.full(len(rows), np.nan)
    if known.any():
        values[known] = design.rows.at(rows[known]).per_row(function)
    return values, name


def _name_of(loss: Loss) -> str:
    name = getattr(loss, "__name__", "")
    return name if name.isidentifier() else "given loss"


def _predictable(result: Results, block: Block) -> Array:
    """Whether the fit saw each row's levels, and its prediction is estimable."""
    schema = result.schema
    codes = [
        *(v for each, v in zip(schema.variables, block.values, strict=False) if each.levels),
        *(block.extras[effect_key(each.code)] for each in schema.effects),
        *([block.y] if schema.responses[0].levels else []),
    ]
    known = reduce(np.logical_and, (each >= 0 for each in codes), np.ones(block.n, dtype=bool))
    return known & result.fit.predictable(block) if result.fit.null.size else known


def _given_loss(result: Results, loss: Loss, block: Block) -> Array:
    prediction = result.fit.predict(block)
    if prediction.ndim > 1 and not result.fit.response.several:
        raise InferregError("loss= needs one prediction for each row. Give each q its own model.")
    if prediction.ndim > 1 and any(loss is _LOSSES[name][1] for name in ("squared", "absolute")):
        raise InferregError(
            "With several classes, use the model's own loss or 'misclassification'."
        )
    values = np.asarray(loss(as_proportions(block).y.copy(), prediction), dtype=float)
    if values.shape != (block.n,):
        raise InferregError(
            "loss must give a value for each row, not their mean: lambda y, p: abs(y - p)."
        )
    if np.isnan(values)[~np.isnan(prediction).reshape(block.n, -1).any(axis=1)].any():
        raise InferregError("loss gave NaN. It must give a number for every prediction.")
    return values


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
