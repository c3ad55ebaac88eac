"""Dagster assets: one thin module for each step."""

import warnings

import dagster as dg

# Dagster would warn of these on every run, and users can do nothing about them.
warnings.filterwarnings("ignore", ".*`(backfill_policy|multi_observable_source_asset)`", dg.BetaWarning)
