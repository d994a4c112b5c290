"""From a fit and its covariance to standard errors, intervals, tests and predictions."""
