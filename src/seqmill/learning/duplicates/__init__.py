"""Finds the training examples that repeat others, or that overlap with evaluation data."""
