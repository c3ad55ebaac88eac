"""Dagster definitions: the job, what starts it unattended, and how the commands launch it."""
