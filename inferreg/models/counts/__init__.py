"""Counts that are overdispersed, or that have too many or too few zeros."""
