"""Readers of the three default layouts. A layout's quirks end here."""
