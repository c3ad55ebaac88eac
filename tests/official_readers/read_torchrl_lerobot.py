"""Read a LeRobot dataset (v3.0 or v2.1) with torchrl's load_dataset. Output: see step_dump.py.

torchrl takes a hub name and no path, so the directory is linked into a
throw-away hub cache, where the offline hub client finds it.
"""

import step_dump


def read(args, dump):
    repo, revision = args.cache / "hub" / "datasets--local--check", "0" * 40
    (repo / "refs").mkdir(parents=True)
    (repo / "refs" / "main").write_text(revision)
    (repo / "snapshots").mkdir()
    (repo / "snapshots" / revision).symlink_to(args.dataset)

    from torchrl.data.datasets import load_dataset

    buffer = load_dataset("lerobot:local/check", root=args.cache / "torchrl", batch_size=2)
    buffer.sample()
    steps = buffer.storage[:]
    for row, (episode, frame) in enumerate(zip(steps["episode"].tolist(), steps["frame"].tolist(), strict=True)):
        if not dump.step(episode, frame):
            continue
        item = buffer[row : row + 1][0].to_dict()
        del item["episode"], item["frame"]
        observation = item["observation"]
        images = {name: pixels.permute(1, 2, 0) for name, pixels in observation.pop("image", {}).items()}
        state, action, task = observation.pop("state", None), item.pop("action"), item.pop("language_instruction")
        dump.add(episode, frame, state=state, action=action, task=task, images=images, extra=item)


if __name__ == "__main__":
    step_dump.run(read, "torchrl")
