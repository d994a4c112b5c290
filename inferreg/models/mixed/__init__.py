"""Models with random effects: linear, and generalised linear."""
