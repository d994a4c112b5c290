"""The contract of a fit, and the numerical methods that the families of models share."""
