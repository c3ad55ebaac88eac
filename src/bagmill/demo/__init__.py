"""The simulated robots behind `bagmill demo`."""
