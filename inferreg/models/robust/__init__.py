"""Robust regression by M- and MM-estimation."""
