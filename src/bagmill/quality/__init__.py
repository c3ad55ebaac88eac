"""Measurements of episodes, as functions on arrays."""
