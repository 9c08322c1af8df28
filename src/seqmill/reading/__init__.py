"""Reads tasks and mixtures from a cache, with neither Beam nor TensorFlow."""
