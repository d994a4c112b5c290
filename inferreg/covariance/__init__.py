"""Covariances of a fit's coefficients, each written once on its scores and bread."""
