"""The solids that the scene is built from."""

from typing import NamedTuple

import numpy as np

from bagmill.demo.kinematics import Floats


class Solid(NamedTuple):
    vertices: Floats
    faces: list[list[int]]  # each anticlockwise, seen from outside


def circle(radius_m: float, sides: int) -> Floats:
    angles = np.arange(sides) * 2 * np.pi / sides
    return np.column_stack([radius_m * np.cos(angles), radius_m * np.sin(angles)])


def prism(outline: Floats, bottom_m: float, top_m: float) -> Solid:
    """An anticlockwise outline, extruded along z."""
    n = len(outline)
    vertices = np.column_stack([np.tile(outline, (2, 1)), np.repeat([bottom_m, top_m], n)])
    sides = [[i, (i + 1) % n, (i + 1) % n + n, i + n] for i in range(n)]
    return Solid(vertices, [*sides, list(range(n))[::-1], list(range(n, 2 * n))])


def box(x_m: float, y_m: float, bottom_m: float, top_m: float) -> Solid:
    return prism(np.array([(-x_m, -y_m), (x_m, -y_m), (x_m, y_m), (-x_m, y_m)]) / 2, bottom_m, top_m)


def link(length_m: float, radius_m: float, end_radius_m: float, y_m: float, thickness_m: float) -> Solid:
    """A plate with round ends that runs along z, with its middle at `y_m`."""
    half = circle(1, 12)[:7, ::-1] * (1, -1)
    outline = np.vstack([half * end_radius_m + (length_m, 0), -half * radius_m])
    plate = prism(outline, y_m - thickness_m / 2, y_m + thickness_m / 2)
    return Solid(plate.vertices[:, [1, 2, 0]], plate.faces)


def lathe(profile: list[tuple[float, float]], sides: int) -> Solid:
    """A profile of (radius, height), up the outside and down the inside, turned about z."""
    vertices = np.vstack([np.column_stack([circle(radius, sides), np.full(sides, z)]) for radius, z in profile])
    faces = [
        [ring + i, ring + (i + 1) % sides, ring + sides + (i + 1) % sides, ring + sides + i]
        for ring in range(0, len(vertices) - sides, sides)
        for i in range(sides)
    ]
    return Solid(vertices, [*faces, list(range(len(vertices) - sides, len(vertices)))])
