"""Readers turn a capture's files into signals. A container's quirks end here."""
