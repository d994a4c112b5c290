"""Separation on wide designs is found, and its groups named, without a large linear programme."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import inferreg as ir
from tests.support import assert_close

F = ir.families


@pytest.fixture(autouse=True)
def only_small_programmes(monkeypatch):
    solve = optimize.linprog

    def linprog(gain, *arguments, **options):
        assert len(gain) < 64
        return solve(gain, *arguments, **options)

    monkeypatch.setattr(optimize, "linprog", linprog)


def panel(units=90):
    """Eight rows of each unit, which has every outcome in each half."""
    rng, rows = np.random.default_rng(0), np.arange(8 * units)
    data = pd.DataFrame({"id": rows // 8, "half": rows // 4 % 2, "x": rng.normal(size=len(rows))})
    return data.assign(n=1 + rng.poisson(np.exp(data.x / 3)), event=rows % 2, kind=rows % 4 % 3)


def refusal(model):
    with pytest.raises(ir.FitError, match="separation") as caught:
        model.fit()
    return str(caught.value)


@pytest.mark.parametrize("units", [45, 90])
@pytest.mark.parametrize("terms", ["x + C(id)", "0 + C(id) + x", "x + C(id, Sum)"])
def test_groups_of_zeros_are_named(units, terms):
    data = panel(units).assign(n=lambda d: d.n * ~d.id.isin([0, 7, 40]))
    message = refusal(ir.poisson(f"n ~ {terms}", data))
    assert f"3 of the {units} groups" in message and "(0, 7, 40). Drop those groups" in message
    assert "firth" not in message.lower()


@pytest.mark.parametrize(
    "model",
    [
        lambda d: ir.poisson("n ~ x + C(id)", dd.from_pandas(d, 3)),
        lambda d: ir.glm("n ~ x + C(id)", d, family=F.NegativeBinomial(alpha=None)),
        lambda d: ir.glm("event ~ x + C(id)", d, family=F.Binomial(F.links.Log())),
        lambda d: ir.gam("n ~ s(x) + C(id)", d, family=F.Poisson()),
        lambda d: ir.mnlogit("kind ~ x + C(id)", d),
    ],
)
def test_every_model_names_them(model):
    data = panel()
    data.loc[data.id.isin([0, 7]), ["n", "event", "kind"]] = 0
    assert "2 of the 90 groups of 'C(id)' (0, 7)" in refusal(model(data))


def test_groups_of_ones_and_rows_without_trials():
    data = panel().assign(hits=lambda d: d.n * (d.id != 3), misses=lambda d: 2 * (d.id != 5))
    data.loc[data.id.eq(5).idxmax(), "hits"] = 0
    assert "(3, 5)" in refusal(ir.logit("hits + misses ~ x + C(id)", data))


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_group_that_lacks_a_class(absent):
    data = panel().query("id != 11 or kind != @absent")
    message = refusal(ir.mnlogit("kind ~ x + C(id)", data))
    assert "A class never occurs in 1 of the 90 groups of 'C(id)' (11)" in message


def test_cells_of_an_interaction():
    data = panel().assign(n=lambda d: d.n * ~(d.id.isin([0, 9]) & (d.half == 0)))
    assert "('0:0', '9:0')" in refusal(ir.poisson("n ~ x + C(id) * C(half)", data))
    message = refusal(ir.poisson("n ~ x + C(id) * half", data))
    assert "8 rows" in message and "groups of 'C(id)' (0, 9)" in message
    result = ir.poisson("n ~ x + C(id) + C(half)", data).fit()
    assert_close(result.resid @ result.model.exog, 0, atol=1e-8)


def test_dummies_made_by_hand():
    data = panel()
    exog = ir.add_constant(pd.get_dummies(data.id, "id", drop_first=True).assign(x=data.x))
    message = refusal(ir.Poisson(data.n * ~data.id.isin([7, 40]), exog))
    assert "by 'id_7', 'id_40': the fit of 16 rows" in message and "firth" not in message
    assert "the fit of 8 rows" in refusal(ir.Poisson(data.n * (data.id > 0), exog))


def test_another_cause_among_many_dummies():
    data = panel().assign(u=lambda d: (d.event - 0.5) * (0.1 + d.x**2))
    assert refusal(ir.logit("event ~ x + u + C(id)", data)).startswith(
        "Complete separation by 'u':"
    )


def test_a_response_that_is_constant_within_groups():
    message = refusal(ir.logit("I(id % 2) ~ x + C(id)", panel()))
    assert message.startswith("Complete") and message.endswith("Drop the term.")


def test_zeros_in_a_group_without_its_own_dummy():
    data = panel().assign(n=lambda d: d.n * (d.id != 7))
    trend = np.arange(90.0)[:, None] ** [1, 2]  # noqa: F841
    result = ir.poisson("n ~ x + C(id, trend) + C(id):x", data).fit()
    assert_close(result.resid @ result.model.exog, 0, atol=1e-6)


def test_a_group_that_is_fitted_closely_is_not_separated():
    data = panel().assign(x=lambda d: d.x + d.event)
    data.loc[data.id == 4, "x"] = 22.0 * (2 * data.event - 1)
    result = ir.logit("event ~ x + C(id)", data).fit()
    assert result.resid[data.id == 4].abs().max() < 1e-8
    assert_close(result.resid @ result.model.exog, 0, atol=1e-11)
