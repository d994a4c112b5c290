"""Models of a response in several classes."""
