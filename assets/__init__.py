"""Dagster assets: one thin module for each stage."""
