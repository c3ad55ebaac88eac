"""bagmill.yaml and the calibrations that it names, as frozen, validated settings."""
