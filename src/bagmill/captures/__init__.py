"""Containers become messages. A container's quirks end here."""
