"""Binomial, Poisson and negative binomial models with random effects."""
