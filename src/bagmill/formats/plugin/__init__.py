"""Formats that a project's plug-ins write."""
