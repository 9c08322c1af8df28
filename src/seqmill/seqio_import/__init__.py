"""Turns a seqio module's tasks and mixtures into seqmill's. Its modules import seqio."""
