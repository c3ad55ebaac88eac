"""Read a LeRobot v2.1 dataset with lerobot 0.3.3. Output: see step_dump.py."""

import lerobot_steps
import step_dump


def read(args, dump):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

    meta = LeRobotDatasetMetadata("local/check", root=args.dataset)
    dataset = LeRobotDataset(
        "local/check", root=args.dataset, video_backend=args.backend, delta_timestamps=lerobot_steps.window(meta.fps)
    )
    return {**lerobot_steps.walk(dataset, dump), "backend": args.backend}


if __name__ == "__main__":
    step_dump.run(read, "lerobot", lerobot_steps.OPTIONS)
