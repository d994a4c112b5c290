"""Nonlinear least squares: any curve of known form."""
