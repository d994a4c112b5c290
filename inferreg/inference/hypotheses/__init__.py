"""Tests of coefficients, terms and nested models."""
