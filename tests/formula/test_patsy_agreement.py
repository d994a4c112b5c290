"""On clean data, names and values equal patsy's."""

import numpy as np
import pandas as pd
import patsy
import pytest

import inferreg as ir
from tests.support import assert_close

NUMERIC = [
    *("x", "z", "k", "np.log(z)", "I(x**2)", "I(x * z + 1)", "center(x)", "standardize(z)"),
    *("scale(x, ddof=1)", "I(center(z) ** 2)", "center(np.log(z))", "np.where(x > 0, x, 0)"),
    *("bs(x, df=4)", "bs(z, knots=[2], degree=2)", "bs(x, 5, include_intercept=True)"),
    *("cr(x, df=3)", "cr(z, df=3, constraints='center')", "cc(x, df=4)", "Q('odd name')"),
    *("cc(z, knots=[1.5, 2.5], lower_bound=1, upper_bound=3)", "np.column_stack([x, z])"),
    *("te(cr(x, df=3), cc(z, df=3), constraints='center')", "bs(x, df=3, degree=0)"),
]
CATEGORICAL = [
    *("a", "b", "wide", "ordered", "flag", "C(k)", "C(k % 2)", "C(k / 2)", "I(x > 0)"),
    *("C(a, Sum)", "C(b, Helmert)", "C(a, Diff)", "C(k, Poly)", "C(a, Sum(omit='q'))"),
    *("C(a, Treatment('q'))", "C(b, Treatment(reference=1))", "C(a, levels=['r', 'p', 'q'])"),
    *(
        "C(a, [[1, 2], [0, 1], [3, 0]])",
        "C(k, Poly(scores=[1, 2, 4, 8]))",
        "I(k.astype(str) + 'th')",
    ),
]


def frame(n=150, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "odd name": rng.normal(size=n),
            "k": rng.integers(1, 5, n),
            "a": rng.choice(["p", "q", "r"], n),
            "b": rng.choice(["u", "v"], n),
            "wide": rng.choice(list("ABCDEFGHIJ"), n),
            "ordered": pd.Categorical(rng.choice(["lo", "mid", "hi"], n), ["lo", "mid", "hi"]),
            "flag": rng.random(n) < 0.5,
        }
    )


def random_terms(rng, pool, depth):
    if depth == 0 or rng.random() < 0.2:
        return pool.pop()
    left, right = (random_terms(rng, pool, depth - 1) for _ in range(2))
    form = rng.choice(["{} + {}", "{} + {}", "({}):({})", "({})*({})", "({})/({})", "({} + {})**2"])
    return form.format(left, right)


def assert_agrees(formula, data):
    model, (_, expected) = ir.ols(formula, data), patsy.dmatrices(formula, data)
    assert model.exog_names == expected.design_info.column_names
    assert_close(model.exog, expected, 1e-10, 1e-11)
    return model, expected


@pytest.mark.parametrize("seed", range(120))
def test_generated_formulas(seed):
    rng, data = np.random.default_rng(seed), frame()
    pool = [*rng.choice(NUMERIC, 2, replace=False), *rng.choice(CATEGORICAL, 3, replace=False)]
    terms = random_terms(rng, list(rng.permutation(pool)), 2)
    formula = f"y ~ {rng.choice(['', '', '0 + '])}{terms}{rng.choice(['', '', ' - 1'])}"
    model, expected = assert_agrees(formula, data)
    new = model.schema.encode(data.iloc[::-7]).rows.collect("")
    assert_close(new.raw(), expected[::-7], 1e-10, 1e-11)


@pytest.mark.parametrize("factor", NUMERIC + CATEGORICAL)
def test_each_factor(factor):
    assert_agrees(f"y ~ {factor}", frame())
    assert_agrees(f"y ~ 0 + {factor}", frame())


@pytest.mark.parametrize(
    "terms",
    [
        *("1", "-1 + x", "x - 0", "0 + 1 + x", "x + (0 + z)", "x + (1 + z) - 1", "+x", "-0 + x"),
        *("a:b + b:a", "a*b - a", "(a + b + x)**3 - a:b", "a/b/x", "(a + b)/x", "x:a + a", "x:x"),
        *("a:b:flag", "0 + a:x + b:x", "wide:a", "0 + wide:x", "x + \n z", "x - (1 + z)"),
    ],
)
def test_term_algebra(terms):
    assert_agrees(f"y ~ {terms}", frame())


def test_own_stateful_transform():
    class Range:
        def memorize_chunk(self, x):
            self.low, self.high = x.min(), x.max()

        def memorize_finish(self):
            pass

        def transform(self, x):
            return (x - self.low) / (self.high - self.low)

    unit, data = patsy.stateful_transform(Range), frame()  # noqa: F841
    result = ir.ols("y ~ unit(x)", data).fit()
    assert_close(result.model.exog, patsy.dmatrix("unit(x)", data), atol=1e-15)
    assert_close(result.predict(data[:3]), result.fittedvalues[:3])
