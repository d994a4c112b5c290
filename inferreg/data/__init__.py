"""From a frame or arrays to the rows that a model is fitted on, in blocks."""
