"""Cameras that send video, in which a frame depends on those before it."""
