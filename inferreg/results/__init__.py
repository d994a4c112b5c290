"""What `fit` returns: thin, immutable and lazy."""
