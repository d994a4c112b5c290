"""Cross-validation, against loops written out."""

import numpy as np
import pytest

import inferreg as ir
from tests.support import assert_close, table

DATA = table()
pytestmark = pytest.mark.filterwarnings("ignore:.*is extrapolated")


def by_hand(make, data, folds, loss, **options):
    """Each row's loss, from a model made on the frame without its fold."""
    losses = np.empty(len(data))
    for k in folds.unique():
        held = (folds == k).to_numpy()
        losses[held] = loss(data[held], make(data[~held]).fit(**options).predict(data[held]))
    return losses


def squared(held, prediction):
    return (held.y - prediction) ** 2


def test_transforms_are_learnt_inside_each_fold():
    def make(data):
        return ir.ols("y ~ bs(x, df=6) + g + offset(z)", data)

    found = ir.cross_validate({"spline": make(DATA), "flat": ir.ols("y ~ 1", DATA)}, folds=6)
    means = (
        DATA.assign(loss=by_hand(make, DATA, found.folds, squared)).groupby(found.folds).loss.mean()
    )
    assert_close(found.fold_losses["spline"], means)
    assert_close(found.table.loc["spline", ["loss", "se"]], [means.mean(), means.sem()])
    gaps = found.fold_losses.sub(found.fold_losses[found.best], axis=0)
    assert_close(found.table[["difference", "difference_se"]].T, [gaps.mean(), gaps.sem()])
    assert found.folds.value_counts().tolist() == [40] * 6


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + x.shift(2)"])
def test_leave_one_out_is_press(formula):
    model = ir.wls(formula, DATA[:40], weights=DATA.w.to_numpy()[:40])
    found = ir.cross_validate(model, folds="loo")
    assert_close(found.loss["model"], model.fit().press / DATA.w[found.folds.index].sum())


def test_arrays_and_formulas_share_folds():
    arrays = ir.OLS(DATA.y.to_numpy(), ir.add_constant(DATA[["x", "z"]].to_numpy()))
    found = ir.cross_validate({"arrays": arrays, "formula": ir.ols("y ~ x + z", DATA)})
    assert_close(found.fold_losses["arrays"], found.fold_losses["formula"])


@pytest.mark.parametrize("index", [DATA.index[::-1], DATA.index // 3])
def test_models_are_fitted_and_scored_on_the_same_rows(index):
    def models(data):
        return {"x": ir.ols("y ~ x", data), "z": ir.ols("y ~ z", data)}

    holed = DATA.assign(x=DATA.x.mask(DATA.k == 1), z=DATA.z.mask(DATA.k == 2)).set_axis(index)
    found, complete = ir.cross_validate(models(holed)), ir.cross_validate(models(holed.dropna()))
    assert_close(found.fold_losses, complete.fold_losses)
    assert found.nobs == len(holed.dropna())
    assert "left out for all" in str(found)


def test_rows_of_different_frames_match_by_label():
    others = {"shuffled": DATA.sample(frac=1, random_state=0), "part": DATA[DATA.flag], "all": DATA}
    found = ir.cross_validate({name: ir.ols("y ~ x", data) for name, data in others.items()})
    assert_close(found.table.difference, 0, 0, 1e-12)
    assert found.nobs == DATA.flag.sum()


def test_groups_stay_together():
    model = ir.ols("y ~ x", DATA)
    found = ir.cross_validate(model, folds=5, groups="firm")
    assert (found.folds.groupby(DATA.firm).nunique() == 1).all()
    assert DATA.firm.groupby(found.folds).nunique().tolist() == [3] * 5
    assert_close(
        found.loss, [by_hand(lambda d: ir.ols("y ~ x", d), DATA, found.folds, squared).mean()]
    )
    assert ir.cross_validate(model, folds=5, groups=DATA.firm[::-1]).folds.equals(found.folds)
    assert_close(ir.cross_validate(model, folds=found.folds).loss, found.loss)


def test_seed():
    model = ir.ols("y ~ x", DATA)
    assert ir.cross_validate(model).table.equals(ir.cross_validate(model).table)
    assert not ir.cross_validate(model).folds.equals(ir.cross_validate(model, seed=1).folds)


def test_frequency_weights_are_repeated_rows():
    repeated = DATA.loc[DATA.index.repeat(DATA.f)]
    first = ir.cross_validate(ir.ols("y ~ bs(x, df=5)", DATA, freq_weights="f"), folds="year")
    second = ir.cross_validate(ir.ols("y ~ bs(x, df=5)", repeated), folds="year")
    assert_close(first.table[["loss", "se"]], second.table[["loss", "se"]])
    assert first.nobs == second.nobs


def test_different_weights_are_not_used_in_scoring():
    def make(data):
        return ir.wls("y ~ x", data, weights="w")

    found = ir.cross_validate({"weighted": make(DATA), "plain": ir.ols("y ~ x", DATA)})
    assert_close(found.loss["weighted"], by_hand(make, DATA, found.folds, squared).mean())


@pytest.mark.parametrize("loss", ["absolute", lambda y, prediction: abs(y - prediction)])
def test_given_loss(loss):
    found = ir.cross_validate(ir.ols("y ~ x", DATA), folds=4, loss=loss)
    expected = by_hand(lambda d: ir.ols("y ~ x", d), DATA, found.folds, squared) ** 0.5
    assert_close(found.loss, [expected.mean()])


def test_different_responses_are_not_ranked():
    found = ir.cross_validate({f: ir.ols(f"{f} ~ x", DATA) for f in ("positive", "log(positive)")})
    assert not hasattr(found, "best")
    assert "not ranked" in str(found)


def test_level_that_the_other_folds_lack():
    data = DATA.assign(g=DATA.g.mask(DATA.index == 7, "once"))
    with pytest.warns(ir.InferregWarning, match="'with' cannot predict 1 held-out row"):
        found = ir.cross_validate({"with": ir.ols("y ~ g", data), "without": ir.ols("y ~ x", data)})
    assert found.nobs == len(data) - 1
    expected = by_hand(lambda d: ir.ols("y ~ x", d), data, found.folds, squared)
    assert_close(found.loss["without"], np.delete(expected, 7).mean())
    with pytest.raises(ir.FitError, match="do not group by it"):
        ir.cross_validate(ir.ols("y ~ C(firm)", data), groups="firm")


LINE = ir.ols("y ~ x", DATA)


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "no models"),
        ({"fitted": LINE.fit()}, {}, "unfitted"),
        (LINE, {"folds": 1}, "folds"),
        (LINE, {"groups": "g"}, "3 rows or groups"),
        (LINE, {"loss": "hinge"}, "loss must be"),
        (LINE, {"loss": "misclassification"}, "classes"),
        (LINE, {"loss": lambda y, p: np.mean(y - p)}, "each row"),
        (LINE, {"loss": lambda y, p: np.where(y > 0, y, np.nan)}, "NaN"),
        ({"a": LINE, "b": ir.ols("y ~ x", table(seed=1))}, {}, "same table"),
        ({"a": LINE, "b": ir.ols("y ~ x", DATA, freq_weights="f")}, {}, "freq_weights"),
        ({"tiny": ir.ols("y ~ poly(x, 3)", DATA[:6])}, {"folds": 3}, "In 'tiny', with fold 0"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.cross_validate(models, **options)
