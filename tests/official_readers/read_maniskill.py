"""Read a ManiSkill trajectory file with ManiSkillTrajectoryDataset. Output: see step_dump.py.

DATASET_DIR is the .h5 file, or a directory that holds exactly one. The library
joins all episodes into one run, so it is cut again by each one's elapsed_steps.
"""

import step_dump

OPTIONS = {"--state-key": {"default": "agent/qpos"}, "--success-only": {"action": "store_true"}}


def read(args, dump):
    from mani_skill.trajectory.dataset import ManiSkillTrajectoryDataset

    (path,) = sorted(args.dataset.glob("*.h5")) if args.dataset.is_dir() else [args.dataset]
    dataset = ManiSkillTrajectoryDataset(str(path), success_only=args.success_only)
    position = 0
    for entry in dataset.episodes:
        if args.success_only and not entry["success"]:
            continue
        episode = entry["episode_id"]
        for frame in range(entry["elapsed_steps"]):
            row, position = position, position + 1
            if not dump.step(episode, frame):
                continue
            item = dataset[row]
            obs = item.pop("obs")
            obs = step_dump.flatten(obs) if isinstance(obs, dict) else {args.state_key: obs}
            images = {key.split("/")[-2]: obs.pop(key) for key in list(obs) if key.endswith("/rgb")}
            depth = {key.split("/")[-2]: obs.pop(key)[..., 0] for key in list(obs) if key.endswith("/depth")}
            state, action = obs.pop(args.state_key, None), item.pop("action")
            extra = {**item, "obs": obs}
            task = entry.get("task", "")
            dump.add(episode, frame, state=state, action=action, task=task, images=images, depth=depth, extra=extra)
    if position != len(dataset):
        raise ValueError(f"elapsed_steps add up to {position}, but the library has {len(dataset)} steps")
    return {"env_id": dataset.env_id}


if __name__ == "__main__":
    step_dump.run(read, "mani-skill", OPTIONS)
