"""Instrumental variables: 2SLS, LIML and two-step GMM."""
