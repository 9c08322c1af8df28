"""Writes a cached task in the formats of other training programs."""
