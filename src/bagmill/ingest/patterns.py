"""Explains why a robot's `include` or `exclude` leaves a capture out."""

from bagmill.project.patterns import matches
from bagmill.project.settings import Robot


def has_patterns(robot: Robot) -> bool:
    return bool(robot.exclude) or robot.include != ("*",)


def why_left_out(robot: Robot, name: str) -> str:
    pattern = next((pattern for pattern in robot.exclude if matches(name, pattern)), None)
    return f"its robot's `exclude` has {pattern!r}" if pattern else "it matches no pattern of its robot's `include`"
