"""What there is to see: the table, the arm and the objects, placed by the true state."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bagmill.demo.kinematics import FOREARM_M, HAND_M, SHOULDER_HEIGHT_M, UPPER_ARM_M, Floats, forward, frame
from bagmill.demo.physics import Rollout
from bagmill.demo.shapes import Solid, box, circle, lathe, link, prism
from bagmill.demo.tasks import BOWL_RADIUS_M, CUBE_M, FINGER_THICKNESS_M, TARGET_RADIUS_M, Script

Colour = tuple[int, int, int]

FLOOR = (38, 43, 54)
WOOD = (226, 198, 158)
SHADOW = (186, 158, 124)
SEAM = (200, 170, 130)
WHITE = (244, 245, 248)
GRAPHITE = (78, 84, 98)
STEEL = (150, 157, 170)
AMBER = (255, 176, 32)
RED = (226, 44, 44)
BLUE = (44, 108, 232)
TEAL = (64, 184, 170)
GREEN = (52, 168, 96)


class Layer(IntEnum):
    """The order of painting. Both cameras look down, so what is higher hides what is lower."""

    TABLE = 0
    SHADOWS = 1
    SEAMS = 2
    DECALS = 3
    OBJECTS = 4
    MOUNTS = 5
    LINKS = 6


class Body(NamedTuple):
    shape: Solid
    colour: Colour
    layer: Layer
    pose: Floats = np.eye(4)  # one pose, or one for each frame
    # Within a layer, the body whose anchor is farthest from the camera is painted first. That is exact where the
    # plane halfway between two anchors separates their bodies. With none, each face goes by its own centre.
    anchor: Floats | None = None
    casts_shadow: bool = False


def table(plan: Script) -> list[Body]:
    bodies = [Body(box(0.74, 0.96, -0.03, 0), WOOD, Layer.TABLE, frame((0.19, 0, 0)))]
    for x_m in np.arange(-0.1, 0.55, 0.08):
        bodies.append(Body(_mark(box(0.0022, 0.96, 0, 0)), SEAM, Layer.SEAMS, frame((x_m, 0, 0))))
    if plan.task == "push":
        pose = frame(plan.goal * (1, 1, 0))
        rings = [(TARGET_RADIUS_M, GREEN), (TARGET_RADIUS_M - 0.008, WHITE), (0.012, GREEN)]
        for index, (radius_m, colour) in enumerate(rings):
            disc = _mark(prism(circle(radius_m, 32), 0, 0))
            # The rings share a plane, so anchors far below it give their order.
            bodies.append(Body(disc, colour, Layer.DECALS, pose, anchor=np.array([0, 0, index - 3.0])))
    return bodies


def objects(plan: Script, motion: Rollout) -> list[Body]:
    pose = frame(motion.cube[:, :3], yaw=motion.cube[:, 3])
    shape, colour = box(CUBE_M, CUBE_M, -CUBE_M / 2, CUBE_M / 2), BLUE if plan.task == "push" else RED
    bodies = [Body(shape, colour, Layer.OBJECTS, pose, motion.cube[:, :3], casts_shadow=True)]
    if plan.task == "pick":
        profile = [(0.048, 0.0), (BOWL_RADIUS_M, 0.034), (BOWL_RADIUS_M - 0.005, 0.034), (0.044, 0.002)]
        vertices, faces = lathe(profile, 20)
        pose = frame(plan.goal * (1, 1, 0))
        bodies.append(Body(Solid(vertices, faces[:-1]), TEAL, Layer.OBJECTS, pose, casts_shadow=True))
        bodies.append(Body(Solid(vertices, faces[-1:]), TEAL, Layer.DECALS, pose))
    return bodies


def arm(motion: Rollout) -> list[Body]:
    links = forward(motion.joints)
    tool = links.tool[:, :3, 3]
    shoulder = links.turret @ frame((0, 0, SHOULDER_HEIGHT_M), pitch=np.pi)

    def solid(shape: Solid, colour: Colour, layer: Layer, pose: Floats, anchor: Floats) -> Body:
        return Body(shape, colour, layer, pose, anchor, casts_shadow=True)

    def beside(y_m: float) -> Floats:
        """The links are plates side by side, so their offset from the arm's plane orders them."""
        return links.turret[:, :3, 1] * y_m

    bodies = [
        solid(prism(circle(0.066, 20), 0, 0.022), GRAPHITE, Layer.OBJECTS, np.eye(4), np.zeros(3)),
        solid(prism(circle(0.05, 20), 0.022, 0.062), WHITE, Layer.MOUNTS, links.turret, np.zeros(3)),
        solid(box(0.034, 0.094, 0.04, 0.066), GRAPHITE, Layer.MOUNTS, links.hand, tool),
        solid(link(0.022, 0.026, 0.026, 0, 0.04), GRAPHITE, Layer.LINKS, shoulder, beside(0)),
        solid(link(FOREARM_M, 0.025, 0.018, 0, 0.04), STEEL, Layer.LINKS, links.forearm, beside(0)),
    ]
    for side in (-1, 1):
        y_m = side * (motion.opening_m + FINGER_THICKNESS_M) / 2
        finger = links.hand @ frame(np.outer(y_m, (0, 1, 0)))
        tip = tool + links.tool[:, :3, 1] * y_m[:, None]
        upper_arm = link(UPPER_ARM_M, 0.034, 0.028, side * 0.028, 0.016)
        bracket = link(0.026, 0.02, 0.015, side * 0.025, 0.01)
        hub = link(0, 0.016, 0.016, side * 0.039, 0.006)
        bodies += [
            solid(box(0.018, FINGER_THICKNESS_M, 0.066, HAND_M + 0.012), GRAPHITE, Layer.OBJECTS, finger, tip),
            solid(upper_arm, WHITE, Layer.LINKS, links.upper_arm, beside(side * 0.04)),
            solid(bracket, WHITE, Layer.LINKS, links.hand, beside(side * 0.04)),
            Body(hub, AMBER, Layer.LINKS, links.upper_arm, beside(side * 0.042)),
            Body(hub, AMBER, Layer.LINKS, links.forearm, beside(side * 0.042)),
            Body(link(0, 0.011, 0.011, side * 0.032, 0.004), AMBER, Layer.LINKS, links.hand, beside(side * 0.042)),
        ]
    return bodies


def _mark(shape: Solid) -> Solid:
    """A solid's top face alone, as a mark on the table."""
    return Solid(shape.vertices, shape.faces[-1:])
