"""Explains a capture, and drafts a project file from a few."""
