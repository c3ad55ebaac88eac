"""A project whose rig has a depth camera, and the depth that the camera saw."""

import numpy as np

import footage
import rig
from footage import depth_at, raw, stills
from lab import Lab


def depth_lab(root):
    """Two captures with colour and depth under one name: one sends millimetres, the other metres."""
    lab = Lab(root, rig.profile(depth={"top": {"topic": "/top/depth"}}))
    lab.dataset["formats"] = {"hdf5": {}, "rlds": {}, "lerobot": {"depth": True}}
    lab.dataset["allow"] = ["duplicate"]  # both record the same moments
    colour = stills(lambda t: rig.Rig().frame(rig.picture_at(t)))
    for name, unit, dtype in ("16UC1", 1, np.uint16), ("32FC1", 1000, np.float32):
        frames = {t: raw(name, (depth_at(t) / unit).astype(dtype), (31, 21)) for t in footage.TIMES}
        footage.record(lab.source / f"{name}.mcap", colour, stills(frames.get, "/top/depth"))
    return lab


def true_depth(stamps):
    return np.array([depth_at((each - rig.MARCH) / rig.SECOND) for each in stamps.ravel()])
