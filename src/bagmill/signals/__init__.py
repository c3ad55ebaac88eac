"""Messages become stamped numbers, poses and frames."""
