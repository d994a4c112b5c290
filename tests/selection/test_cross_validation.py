"""Cross-validation, against loops written out."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

import inferreg as ir
from tests.support import assert_close, table

DATA = table()


def by_hand(make, data, folds, loss, **options):
    """Each row's loss, from a model made on the frame without its fold."""
    losses = np.empty(len(data))
    for k in folds.unique():
        held = (folds == k).to_numpy()
        result = make(data[~held]).fit(**options)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is extrapolated")
            losses[held] = loss(data[held], result.predict(data[held]))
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
        ((ir.quantreg("y ~ x", DATA), {"q": [0.2, 0.8]}), {"loss": "squared"}, "each q"),
        (LINE, {"folds": 1}, "folds"),
        (LINE, {"groups": "g"}, "3 rows or groups"),
        (LINE, {"loss": "hinge"}, "loss must be"),
        (LINE, {"loss": "misclassification"}, "classes"),
        (LINE, {"loss": lambda y, p: np.mean(y - p)}, "each row"),
        (LINE, {"loss": lambda y, p: np.where(y > 0, y, np.nan)}, "NaN"),
        ({"a": LINE, "b": ir.ols("y ~ x", table(seed=1))}, {}, "same table"),
        ({"a": LINE, "b": ir.ols("y ~ x", DATA, freq_weights="f")}, {}, "freq_weights"),
        ({"tiny": ir.ols("y ~ poly(x, 3) + z", DATA[:6])}, {"folds": 3}, "In 'tiny', with fold 0"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(ir.InferregError, match=message):
        ir.cross_validate(models, **options)


def binomial_deviance(held, p):
    return -2 * np.log(np.where(held.binary, p, 1 - p))


def poisson_deviance(held, mu):
    return 2 * (xlogy(held.events, held.events / mu) - held.events + mu)


def multinomial_deviance(held, p):
    chosen = np.searchsorted(["bus", "car", "train"], held.choice)
    return -2 * np.log(np.asarray(p)[np.arange(len(held)), chosen])


def check_loss(held, u):
    return np.maximum(0.8 * (held.y - u), 0.2 * (u - held.y))


@pytest.mark.parametrize(
    ("make", "options", "loss"),
    [
        (lambda d: ir.logit("binary ~ poly(x, 2) + g", d), {}, binomial_deviance),
        (lambda d: ir.poisson("events ~ spline(x, 3)", d, exposure="w"), {}, poisson_deviance),
        (lambda d: ir.mnlogit("choice ~ fourier(x, 1)", d), {}, multinomial_deviance),
        (lambda d: ir.quantreg("y ~ bs(x, df=4)", d), {"q": 0.8}, check_loss),
        (lambda d: ir.lasso("y ~ poly(x, 5) + z + k", d), {}, squared),
        (lambda d: ir.ridge("y ~ poly(x, 5) + g", d), {"lam": 5}, squared),
        (lambda d: ir.gam("y ~ s(x) + g", d), {}, squared),
        (
            lambda d: ir.gam("binary ~ s(x)", d, family=ir.families.Binomial()),
            {},
            binomial_deviance,
        ),
    ],
)
def test_each_model_under_its_own_loss(make, options, loss):
    found = ir.cross_validate((make(DATA), options), folds=3)
    assert_close(found.loss, [by_hand(make, DATA, found.folds, loss, **options).mean()], 1e-7)


def test_different_losses_are_ranked_only_under_a_given_one():
    models = {make.__name__: make("y ~ x", DATA) for make in (ir.ols, ir.quantreg, ir.rlm)}
    assert not hasattr(ir.cross_validate(models, folds=3), "best")
    found = ir.cross_validate(models, folds=3, loss="squared")
    for name in models:
        expected = by_hand(partial(getattr(ir, name), "y ~ x"), DATA, found.folds, squared)
        assert_close(found.loss[name], expected.mean(), 1e-7)
    assert found.best == found.loss.idxmin()


@pytest.mark.parametrize(("make", "response"), [(ir.logit, "binary"), (ir.mnlogit, "choice")])
def test_misclassification(make, response):
    found = ir.cross_validate(make(f"{response} ~ x", DATA), folds="year", loss="misclassification")
    wrong = [
        make(f"{response} ~ x", DATA.drop(held.index)).fit().classify(held) != held[response]
        for _, held in DATA.groupby("year")
    ]
    assert_close(found.loss, [np.concatenate(wrong).mean()])


def test_trials_weigh_the_rows():
    counts = DATA.groupby(["year", "g"], as_index=False).binary.agg(yes="sum", n="size")
    models = (ir.logit("yes + I(n - yes) ~ g", counts), ir.logit("binary ~ g", DATA))
    grouped, single = (ir.cross_validate(m, folds="year", loss="misclassification") for m in models)
    assert_close(grouped.fold_losses, single.fold_losses)
    assert_close(grouped.loss, single.loss)


@pytest.mark.parametrize("loss", [None, "absolute"])
def test_absorbed_effects_predict_as_dummies_do(loss):
    formulas = ("y ~ x | firm + year", "y ~ x + C(firm) + C(year)")
    found = ir.cross_validate({f: ir.ols(f, DATA) for f in formulas}, folds=3, loss=loss)
    assert_close(*found.fold_losses.T.to_numpy())


def test_a_fold_that_separates_is_scored_for_no_model():
    data = DATA.assign(rare=DATA.index < 12, part=DATA.index % 4)
    data.loc[data.rare, "binary"] = 1 * (data.index[:12] == 2)
    makers = {
        "plain": partial(ir.logit, "binary ~ x"),
        "rare": partial(ir.logit, "binary ~ x + rare"),
    }
    with pytest.warns(ir.InferregWarning, match=r"'rare' could not .* 1 fold \(2\).*separation"):
        found = ir.cross_validate({name: make(data) for name, make in makers.items()}, "part")
    for name, make in makers.items():
        parts = [(data[data.part == k], make(data[data.part != k]).fit()) for k in (0, 1, 3)]
        expected = [binomial_deviance(held, fit.predict(held)).mean() for held, fit in parts]
        assert_close(found.fold_losses[name], expected, 1e-7)
        assert_close(found.loss[name], np.mean(expected), 1e-7)
    assert found.nobs == 180
    assert "separation" in str(found)


def test_a_model_that_fails_in_most_folds_is_left_out():
    plain = ir.logit("binary ~ x", DATA)
    models = {"leak": ir.logit("binary ~ x + leak", DATA.assign(leak=DATA.binary)), "plain": plain}
    with pytest.warns(ir.InferregWarning, match="left out of the comparison"):
        found = ir.cross_validate(models, 4)
    assert_close(found.loss, [np.nan, *ir.cross_validate(plain, 4).loss])
    assert found.best == "plain"
    assert "leak" in str(found)


def test_the_folds_that_choose_a_penalty_keep_the_groups_whole():
    rng, site = np.random.default_rng(0), np.tile(np.arange(24), 5)
    data = pd.DataFrame(rng.normal(size=(24, 16))[site]).add_prefix("x")
    data["y"], data["site"] = rng.normal(size=24)[site] + 0.3 * rng.normal(size=120), site
    data.loc[3, "y"] = np.nan
    model, shuffled = (
        ir.lasso("y ~ . - site", each) for each in (data, data.sample(frac=1, random_state=1))
    )
    models = {
        "default": model,
        "shuffled": shuffled,
        "told": (model, {"groups": "site"}),
        "fixed": (model, {"lam": 1e-3}),
    }
    loss = ir.cross_validate(models, folds=3, groups="site").loss
    assert_close(loss[["default", "shuffled"]], [loss["told"]] * 2)
    assert loss["default"] < loss["fixed"] / 2
