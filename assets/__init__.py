"""Dagster assets: one thin module for each step."""
