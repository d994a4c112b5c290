"""Five-fold cross-validation of a formula, beside scikit-learn's own pipeline for the same model."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import HEADER, compare, predictors, terms
from inferreg.sklearn import FormulaClassifier, FormulaRegressor


def run(n):
    (X, signal), rng = predictors(n, 10, seed=51), np.random.default_rng(52)
    numbers, region = list(X.columns), rng.integers(0, 20, n)
    formula, X["region"] = f"~ {terms(X)} + region", [f"r{k}" for k in region]
    signal = signal + np.sin(region) / 2
    columns = make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(drop="first"), ["region"]), sparse_threshold=0
    )

    def job(name, ours, peers, y, scoring):
        def scores(estimator):
            return lambda: cross_val_score(estimator, X, y, scoring=scoring)

        peers = {label: scores(make_pipeline(columns, peer)) for label, peer in peers.items()}
        compare(f"{name}, 5 folds of {n:,} × 30", scores(ours), peers)

    linear = {"ColumnTransformer, LinearRegression": LinearRegression()}
    job("Least squares", FormulaRegressor(formula), linear, signal + rng.normal(size=n), "r2")
    logistic = {
        f"ColumnTransformer, {solver}": LogisticRegression(C=np.inf, solver=solver)
        for solver in ("lbfgs", "newton-cholesky")
    }
    job(
        "Logit", FormulaClassifier(formula), logistic, rng.logistic(size=n) < signal, "neg_log_loss"
    )


if __name__ == "__main__":
    print(HEADER)
    for n in (1_000, 200_000):
        run(n)
