"""Rows, labels and queries."""
