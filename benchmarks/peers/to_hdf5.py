"""to_hdf5.py CAPTURES OUT: h5py with gzip at level 1 and a chunk a frame. Prints its seconds, without the imports."""

import sys
import time
from pathlib import Path

import h5py
import numpy as np

from episodes import CAMERAS, SHAPE, paths, steps

began, out = time.monotonic(), Path(sys.argv[2])
out.mkdir()
for number, path in enumerate(paths(sys.argv[1])):
    rows = list(steps(path))
    with h5py.File(out / f"episode_{number}.hdf5", "w") as file:
        for key, name in (("state", "observations/qpos"), ("qvel", "observations/qvel"), ("action", "action")):
            file[name] = np.stack([row[key] for row in rows])
        for camera in CAMERAS:
            pictures = np.stack([row[camera] for row in rows])
            file.create_dataset(f"observations/images/{camera}", data=pictures, chunks=(1, *SHAPE), compression=1)
print(time.monotonic() - began)
