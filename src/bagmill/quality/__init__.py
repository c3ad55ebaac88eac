"""Finds bad episodes: measurements on arrays, and the thresholds that turn them into flags."""
