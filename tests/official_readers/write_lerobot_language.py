"""Has lerobot record a set with take-overs and every style of language: `python write_lerobot_language.py FOLDER`."""

import sys
from pathlib import Path

import numpy as np
from lerobot.annotations.steerable_pipeline.reader import iter_episodes
from lerobot.annotations.steerable_pipeline.staging import EpisodeStaging
from lerobot.annotations.steerable_pipeline.writer import LanguageColumnsWriter, speech_atom
from lerobot.datasets import SAY_TOOL_SCHEMA, language_feature_info, load_info, write_info
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FPS, STEPS = 30, 24
CAMERAS = ("observation.images.front", "observation.images.wrist")
WAVE = {"type": "function", "function": {"name": "wave", "parameters": {"type": "object"}}}


def record(root):
    vector = {"dtype": "float32", "shape": (2,), "names": ["a", "b"]}
    picture = {"dtype": "image", "shape": (32, 48, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector, **dict.fromkeys(CAMERAS, picture)}
    features["intervention"] = {"dtype": "bool", "shape": (1,), "names": None}
    made, rng = LeRobotDataset.create("a/b", FPS, features, root=root), np.random.default_rng(0)
    for episode in range(3):
        for step in range(STEPS):
            values = np.float32([step / FPS, episode + np.sin(step / 9)])
            frame = {camera: rng.integers(0, 255, (32, 48, 3), np.uint8) for camera in CAMERAS}
            frame |= {"observation.state": values, "action": values + 0.01, "intervention": np.array([7 <= step < 13])}
            made.add_frame(frame | {"task": "wipe the table" if episode == 1 and step >= 11 else "tidy up"})
        made.save_episode()
    made.finalize()


def rows(times):
    def row(style, step, content, role="assistant", camera=None):
        return {"role": role, "content": content, "style": style, "timestamp": times[step], "camera": camera}

    wave = {"type": "function", "function": {"name": "wave", "arguments": {"text": "left"}}}
    return [
        *(row("subtask", step, text) for step, text in ((1, "reach"), (8, "grasp the «cup»"), (17, "[1] lift"))),
        *(row("plan", step, text) for step, text in ((0, "1. reach\n2. grasp\n3. lift"), (8, "1. grasp\n2. lift"))),
        row("memory", 8, "I reached the cup."),
        row("motion", 5, "move left"),
        *(row("task_aug", 0, text, "user") for text in ("clean up", "put things away")),
        *(row("interjection", step, "slower", "user") for step in (8, 9)),
        speech_atom(times[8], "OK, slower."),
        speech_atom(times[14], "") | {"tool_calls": [*speech_atom(0, "Hi")["tool_calls"], wave]},
        *(row("vqa", step, "Where is the cup?", "user", camera) for step in (3, 4) for camera in CAMERAS),
        *(row("vqa", step, '{"point": [3, 4]}', camera=camera) for step in (3, 4) for camera in CAMERAS),
        row("trace", 20, "[[1, 2], [3, 4]]", camera=CAMERAS[1]),
    ]


if __name__ == "__main__":
    root = Path(sys.argv[1])
    record(root)
    episodes, staging = list(iter_episodes(root)), root.with_name("staging")
    for episode in episodes[:2]:
        EpisodeStaging(staging, episode.episode_index).write("plan", rows(episode.frame_timestamps))
    LanguageColumnsWriter().write_all(episodes, staging, root)
    info = load_info(root)
    info.features, info.tools = info.features | language_feature_info(), [WAVE, SAY_TOOL_SCHEMA]
    write_info(info, root)
