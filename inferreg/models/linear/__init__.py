"""Least squares: ordinary, weighted, generalised, and with absorbed effects."""
