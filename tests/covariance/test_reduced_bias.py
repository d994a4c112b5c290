import numpy as np
import pytest

import inferreg as ir
from tests.panel import panel
from tests.support import assert_close, reference, table

R = reference("small_samples")["cr2"]
DUMMIES, ABSORBED = "y ~ x + z + C(firm) + C(year)", "y ~ x + z | firm + year"


@pytest.mark.parametrize(
    ("name", "formula", "weights", "cluster"),
    [
        ("plain", "y ~ x + z", None, "firm"),
        ("weighted", "y ~ x + z", "w", "firm"),
        ("small_clusters", "y ~ x + z + a", None, "worker"),
        ("effects", DUMMIES, None, "firm"),
        ("effects", ABSORBED, None, "firm"),
        ("weighted_effects", DUMMIES, "w", "firm"),
        ("weighted_effects", ABSORBED, "w", "firm"),
    ],
)
def test_against_clubsandwich(name, formula, weights, cluster):
    result = ir.ols(formula, panel(), weights=weights).fit(cov_type="CR2", cluster=cluster)
    for member, key in (("bse", "se"), ("df_resid_inference", "df"), ("pvalues", "p")):
        assert_close(getattr(result, member)[["x", "z"]], R[name][key], 1e-8)
    joint = result.f_test("x = 0, z = 0")
    assert_close([joint.statistic, joint.df_denom, joint.pvalue], R[name]["joint"], 1e-8)


@pytest.mark.parametrize("options", [{}, {"library": ir.poisson, "formula": "events ~ x + g"}])
def test_clusters_of_one_row_give_hc2(options):
    model = options.get("library", ir.ols)(options.get("formula", "y ~ x + g"), table())
    result = model.fit(cov_type="CR2", cluster=np.arange(240))
    assert_close(result.cov_params(), model.fit(cov_type="HC2").cov_params())


def test_one_restriction_has_the_same_test_by_t_and_f():
    result = ir.ols("y ~ x + z", panel()).fit(cov_type="CR2", cluster="firm")
    assert_close(result.f_test("x = z").pvalue, result.t_test("x = z").pvalue)
    assert "df" in result.summary().tables[1].header
    assert "Satterthwaite" in str(result)


def test_weights_have_no_unit():
    data = panel()
    first, second = (
        ir.wls("y ~ x + z", data, weights=data.w * unit).fit(cov_type="CR2", cluster="firm")
        for unit in (1, 1e12)
    )
    assert_close(second.pvalues, first.pvalues)


def test_coverage_with_eight_unequal_clusters():
    rng, covered = np.random.default_rng(5), []
    groups = np.repeat(np.arange(8), [5, 8, 10, 15, 20, 30, 50, 90])
    for _ in range(600):
        x, noise = rng.normal(size=(2, 8))[:, groups] + rng.normal(size=(2, len(groups)))
        result = ir.OLS(x + noise, np.column_stack([x**0, x])).fit(
            cov_type="cluster", cluster=groups
        )
        reduced = result.get_robustcov_results("CR2", groups=groups)
        tests = [each.t_test("x1 = 1") for each in (result, reduced)]
        covered.append([t.pvalue > 0.05 for t in (*tests, result.wild_cluster_test("x1 = 1"))])
    plain, reduced, wild = np.mean(covered, axis=0)
    assert plain < 0.89
    assert 0.92 < reduced < 0.98
    assert 0.92 < wild < 0.98
