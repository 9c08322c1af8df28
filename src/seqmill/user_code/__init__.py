"""Loads, fingerprints and ships the user's own Python code."""
