"""A format plug-in: a NumPy archive for each episode, and a list of the episodes."""

import json

import numpy as np

from bagmill import plugins


@plugins.format("npz", version=1)
def npz(episodes, folder):
    listing = []
    for number, episode in enumerate(episodes):
        # One episode's pictures are in memory at a time.
        pictures = {camera.signal: episode.frames(camera.signal)[:] for camera in episode.schema.cameras}
        name = f"episode_{number:06d}.npz"
        np.savez_compressed(
            folder / name, state=episode.state, action=episode.action, time_ns=episode.time_ns, **pictures
        )
        listing.append({"file": name, "episode_id": episode.row["episode_id"], "task": episode.row["task"]})
    (folder / "episodes.json").write_text(json.dumps({"names": episodes[0].names, "episodes": listing}, indent=1))
