"""Pixels: decode, resize, encode."""
