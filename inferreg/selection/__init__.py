"""Choosing among whole models: cross-validation, the size of a series, bias and variance."""
