"""Prints what lerobot makes of each step's language in some sets, as JSON: `python read_lerobot_language.py SET...`.

A set's steps go through lerobot's loader, its collate function, its resolver and one of its recipes.
"""

import json
import sys
from pathlib import Path

import lerobot
from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.recipe import load_recipe
from lerobot.processor.converters import batch_to_transition, transition_to_batch
from lerobot.processor.render_messages_processor import RenderTrainingMessagesStep
from lerobot.utils.collate import lerobot_collate_fn
from lerobot.utils.feature_utils import dataset_to_policy_features

RECIPE = Path(lerobot.__file__).parent / "configs/recipes/subtask_mem_vqa_speech.yaml"


def read(root):
    dataset = LeRobotDataset("local/check", root=root, video_backend="pyav")
    items = [dataset[index] for index in range(len(dataset))]
    transition = batch_to_transition(batch := lerobot_collate_fn(items))
    rendered = transition_to_batch(RenderTrainingMessagesStep(load_recipe(RECIPE))(transition))
    subtasks = [active_at(float(i["timestamp"]), persistent=i["language_persistent"], style="subtask") for i in items]
    return {
        "columns": {
            key: values if isinstance(values, list) else values.tolist()
            for key, values in batch.items()
            if key not in dataset.meta.camera_keys
        },
        "subtask": [row and row["content"] for row in subtasks],
        "messages": rendered["messages_rendered"],
        "inputs": sorted(dataset_to_policy_features(dataset.meta.features)),
        "passed_on": sorted(key for key, value in transition_to_batch(transition).items() if key in batch),
        "tools": dataset.meta.tools,
    }


if __name__ == "__main__":
    print(json.dumps([read(root) for root in sys.argv[1:]]))
