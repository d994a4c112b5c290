"""The effects of factors with many levels, as a projection in place of dummies."""
