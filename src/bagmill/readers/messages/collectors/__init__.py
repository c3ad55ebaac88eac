"""Collects numbers, poses and frames from decoded messages."""
