"""Clocks, grid, resampling and splitting: pure functions on arrays."""
