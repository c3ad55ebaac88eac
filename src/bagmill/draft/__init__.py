"""Drafts a project file from a few captures, for `bagmill init`. Start at `guess_profile.py`."""
