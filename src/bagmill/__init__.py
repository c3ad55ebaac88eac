"""Turns robot recordings into training sets, and can say where each number came from."""
