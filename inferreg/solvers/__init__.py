"""Solvers: rows in, frozen records out."""
