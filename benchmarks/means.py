"""Adjusted means and their contrasts, with standard errors, after the model has been fitted."""

import numpy as np

import inferreg as ir
from benchmarks.harness import HEADER, R, compare, predictors, terms

NUMBERS = "c(found$estimate, found$std.error)"


def numbers(found):
    return np.concatenate([found.effect, found.sd])


def standardised():
    data, signal = predictors(200_000, 9, seed=41)
    rng = np.random.default_rng(42)
    arm = rng.integers(0, 3, len(data))
    data = ((data - data.mean()) / data.std()).assign(
        arm=np.array(["a", "b", "c"])[arm], y=1 * (rng.logistic(size=len(arm)) < signal + arm / 3)
    )
    formula = f"y ~ arm + {terms(data)}"
    result = ir.logit(formula, data).fit()
    setup = f"library(marginaleffects); m <- glm({formula}, binomial, d)"
    peer = R(
        f"found <- avg_predictions(m, variables = 'arm', type = 'response'); {NUMBERS}", data, setup
    )
    job = "Standardised means after a logit, 200,000 × 10"
    compare(job, lambda: numbers(result.means("arm")), {"R marginaleffects": peer}, 50)


def all_pairs():
    data, signal = predictors(6_000, 2, seed=43)
    data = data.assign(
        g=[f"g{i % 60:02}" for i in range(len(data))], y=signal + data.index % 60 / 99
    )
    data["y"] += np.random.default_rng(44).normal(size=len(data))
    result = ir.ols("y ~ x0 + x1 + g", data).fit()
    setup = "library(emmeans); m <- lm(y ~ x0 + x1 + g, d)"
    peer = R("summary(pairs(emmeans(m, 'g')))$p.value", data, setup)

    def ours():
        return result.means("g", over="balanced").contrast().pvalues

    compare("Tukey's tests of 60 balanced means", ours, {"R emmeans": peer})


if __name__ == "__main__":
    print(HEADER)
    standardised()
    all_pairs()
