"""Models: each ties a design to a solver."""
