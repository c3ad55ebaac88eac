"""Dagster resources: the project, and the run that holds its store and workers."""
