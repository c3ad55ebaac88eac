"""LeRobot v3.0."""
