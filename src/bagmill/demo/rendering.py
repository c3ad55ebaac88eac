"""A pinhole camera that paints flat-shaded polygons from back to front.

The geometry is computed for all frames at once, which leaves little but Pillow's calls in the loop over frames.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from bagmill.demo.kinematics import Floats
from bagmill.demo.scene import FLOOR, SHADOW, Body, Layer
from bagmill.demo.shapes import circle

WIDTH, HEIGHT = 320, 240
OVERSAMPLING = 2  # Pillow does not smooth a polygon's edges.
NEAR_M = 0.01
TO_LIGHT = np.array([2, -6, 9]) / 11


class PinholeCamera(NamedTuple):
    base_from_camera: Floats  # one for each frame
    focal_px: float


class Polygons(NamedTuple):
    """Polygons of one number of corners. Each array is indexed by frame, and then by polygon."""

    corners: Floats
    layer: Layer
    colours: Floats
    distance_m: Floats
    facing: NDArray[np.bool_]


def render(camera: PinholeCamera, bodies: list[Body], up_to: Layer = Layer.LINKS) -> list[bytes]:
    """A JPEG for each of the camera's poses. Bodies in layers above `up_to` show only by their shadows."""
    eye = camera.base_from_camera[:, :3, 3]
    strokes: list[list[tuple[int, float, list[float], int]]] = [[] for _ in eye]
    for body in bodies:
        placed = body.shape.vertices @ np.swapaxes(body.pose[..., :3, :3], -1, -2) + body.pose[..., None, :3, 3]
        vertices = np.broadcast_to(placed, (len(eye), *body.shape.vertices.shape))
        groups = list(_faces(body, vertices, eye)) if body.layer <= up_to else []
        if body.casts_shadow:
            groups.append(_shadow(vertices))
        for polygons in groups:
            for index, nearness, outline, ink in _project(camera, polygons):
                strokes[index].append((polygons.layer, nearness, outline, ink))
    return [_paint(sorted(frame)) for frame in strokes]


def _faces(body: Body, vertices: Floats, eye: Floats) -> Iterator[Polygons]:
    for count in sorted({len(face) for face in body.shape.faces}):
        corners = vertices[:, [face for face in body.shape.faces if len(face) == count]]
        centres = corners.mean(axis=2)
        normals = np.cross(corners[:, :, 0] - centres, corners[:, :, 1] - centres)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-15
        # The light wraps around, so that the sides turned away from it still differ.
        brightness = np.minimum(0.76 + 0.3 * normals @ TO_LIGHT, 1)
        anchors = centres if body.anchor is None else np.broadcast_to(body.anchor[..., None, :], centres.shape)
        distance_m = np.linalg.norm(anchors - eye[:, None], axis=-1)
        facing = (normals * (eye[:, None] - centres)).sum(axis=-1) > 0
        yield Polygons(corners, body.layer, brightness[..., None] * body.colour, distance_m, facing)


def _shadow(vertices: Floats) -> Polygons:
    """The convex outline on the table, from the outermost vertex in each of a fan of directions."""
    flat = vertices - vertices[..., 2:] * TO_LIGHT / TO_LIGHT[2]
    outermost = (circle(1, 24) @ np.swapaxes(flat[..., :2], 1, 2)).argmax(axis=-1)
    corners = np.take_along_axis(flat, outermost[..., None], axis=1)[:, None]
    ones = np.ones((len(vertices), 1))
    return Polygons(corners, Layer.SHADOWS, ones[..., None] * SHADOW, ones, ones > 0)


def _project(camera: PinholeCamera, polygons: Polygons) -> Iterator[tuple[int, float, list[float], int]]:
    """For each polygon in view: its frame, its nearness, its outline in pixels and its colour as Pillow packs it."""
    frames, _ = np.nonzero(polygons.facing)
    pose = camera.base_from_camera[frames]
    points = _clip((polygons.corners[polygons.facing] - pose[:, None, :3, 3]) @ pose[:, :3, :3])
    size = np.array([WIDTH, HEIGHT]) * OVERSAMPLING
    pixels = points[..., :2] / np.maximum(points[..., 2:], NEAR_M) * camera.focal_px * OVERSAMPLING + size / 2
    across = np.ascontiguousarray(pixels.transpose(1, 0, 2))
    seen = ((across.max(axis=0) > 0) & (across.min(axis=0) < size)).all(axis=1) & (points[..., 2] > 0).any(axis=1)
    return zip(
        frames[seen].tolist(),
        (-polygons.distance_m[polygons.facing][seen]).tolist(),
        pixels[seen].reshape(-1, 2 * points.shape[1]).tolist(),
        (polygons.colours[polygons.facing][seen].astype(int) @ (1, 1 << 8, 1 << 16)).tolist(),
        strict=True,
    )


def _clip(points: Floats) -> Floats:
    """Cuts convex polygons at the near plane. Each edge gives two corners, so that all keep the same length."""
    behind = points[..., 2] < NEAR_M
    if not behind.any():
        return points
    following = np.roll(points, -1, axis=1)
    crosses = behind != np.roll(behind, -1, axis=1)
    share = (NEAR_M - points[..., 2]) / np.where(crosses, following[..., 2] - points[..., 2], 1)
    cuts = points + share[..., None] * (following - points)
    corners = np.stack([points, cuts], axis=2).reshape(len(points), -1, 3)
    kept = np.stack([~behind, crosses], axis=2).reshape(len(points), -1)
    # A corner that is not kept repeats the last one that was.
    latest = np.maximum.accumulate(np.where(kept, np.arange(kept.shape[1]), -1), axis=1)
    clipped = np.take_along_axis(corners, np.where(latest < 0, latest[:, -1:], latest)[..., None], axis=1)
    return np.where(latest[:, -1:, None] >= 0, clipped, -1.0)


def _paint(strokes: list[tuple[int, float, list[float], int]]) -> bytes:
    image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), FLOOR)
    draw = ImageDraw.Draw(image)
    for _, _, outline, ink in strokes:
        draw.polygon(outline, fill=ink)
    jpeg = BytesIO()
    image.reduce(OVERSAMPLING).save(jpeg, "JPEG", quality=88)
    return jpeg.getvalue()
