"""Read a LeRobot v3.0 dataset with lerobot 0.7.1. Output: see step_dump.py."""

import lerobot_steps
import step_dump


def read(args, dump):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
    from lerobot.utils.feature_utils import dataset_to_policy_features

    meta = LeRobotDatasetMetadata("local/check", root=args.dataset)
    dataset = LeRobotDataset(
        "local/check", root=args.dataset, video_backend=args.backend, delta_timestamps=lerobot_steps.window(meta.fps)
    )
    policy = {key: feature.type.name for key, feature in dataset_to_policy_features(meta.features).items()}
    return {**lerobot_steps.walk(dataset, dump), "backend": args.backend, "policy_features": policy}


if __name__ == "__main__":
    step_dump.run(read, "lerobot", lerobot_steps.OPTIONS)
