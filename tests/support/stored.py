"""Writes episodes as other tools store them, with none of bagmill's code."""

import io
import json

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import Image

from bagmill.draft.project_file import write_draft
from lab import Lab

WIDTH, HEIGHT = 48, 32


def drafted(root, formats=("hdf5",), source=None):
    """A lab with the profile that `init` drafts for what lies in `root / "arm"`, or in `source`."""
    source = source or root / "arm"
    [profile] = yaml.safe_load(write_draft(source, root / "draft").path.read_text())["profiles"].values()
    lab = Lab(root, profile, formats, settle_s=0)
    lab.robot["source"] = str(source)
    return lab


def numbers(seed, *shape, dtype="f4"):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def pictures(count, first=0):
    """Red on the left; on the right, a grey that tells the frame's number."""
    frames = np.empty((count, HEIGHT, WIDTH, 3), np.uint8)
    frames[:] = (220, 20, 20)
    frames[:, :, WIDTH // 2 :] = (10 * (first + np.arange(count)) + 10)[:, None, None, None]
    return frames


def shown(frames):
    assert np.allclose(frames[:, 16, 8], (220, 20, 20), atol=10), "red stays red"
    return (np.round(frames[:, 16, 40].mean(axis=1) / 10).astype(int) - 1).tolist()


def picture_file(frame, kind="JPEG"):
    Image.fromarray(frame).save(file := io.BytesIO(), kind, quality=95)
    return file.getvalue()


def write_video(path, frames, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=fps, width=WIDTH, height=HEIGHT, options={"crf": "12", "g": "4"})
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


def write_aloha(path, seed=0, steps=6, jpeg=False):
    """As ACT's record_episodes.py and Mobile ALOHA's do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=jpeg)
        for number, name in enumerate(("observations/qpos", "observations/qvel", "observations/effort", "action")):
            file[name] = numbers([seed, number], steps, 14)
        frames = pictures(steps)
        if jpeg:
            files = [picture_file(each[..., ::-1]) for each in frames]
            file["compress_len"] = np.array([list(map(len, files))], "f4")
            frames = np.array([list(each.ljust(max(map(len, files)), b"\0")) for each in files], "u1")
        file["observations/images/cam_high"] = frames
    return path


def add_robomimic(path, lengths, camera=True):
    """As its dataset_states_to_obs.py does; more demonstrations join those that the file has."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        data = file.require_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}})
        for index, steps in enumerate(lengths, len(data)):
            demo = data.create_group(f"demo_{index}")
            demo.attrs.update(num_samples=steps, model_file="<mujoco/>")
            demo.update(actions=numbers([index, 0], steps, 7, dtype="f8"), states=numbers(index, steps, 9, dtype="f8"))
            demo.update(rewards=np.arange(steps) / 3, dones=(np.arange(steps) == steps - 1).astype("i8"))
            sizes = {"robot0_joint_pos": 7, "robot0_gripper_qpos": 2, "object": 10}
            seen = {name: numbers([index, size], steps + 1, size, dtype="f8") for name, size in sizes.items()}
            for name, values in (seen | ({"agentview_image": pictures(steps + 1)} if camera else {})).items():
                demo[f"obs/{name}"], demo[f"next_obs/{name}"] = values[:-1], values[1:]
    return path


def write_maniskill(path, successes):
    """As its RecordEpisode wrapper does, with obs_mode rgbd."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for index, success in enumerate(map(np.array, successes)):
            steps, group = len(success), file.create_group(f"traj_{index}")
            group.update(actions=numbers(index, steps, 8), rewards=np.full(steps, 0.25, "f4"), success=success)
            group.update(terminated=success, truncated=np.arange(steps) == steps - 1, fail=np.arange(steps) == 0)
            sizes = {"obs/agent/qpos": 9, "obs/agent/qvel": 9, "obs/extra/tcp_pose": 7}
            sizes |= {"env_states/actors/cube": 13, "env_states/articulations/panda": 31}
            group.update({name: numbers([index, n], steps + 1, sizes[name]) for n, name in enumerate(sizes)})
            group["obs/extra/is_grasped"] = np.arange(steps + 1) > 1
            group["obs/sensor_param/base_camera/intrinsic_cv"] = numbers(index, steps + 1, 3, 3)
            group["obs/sensor_data/base_camera/rgb"] = pictures(steps + 1)
            group["obs/sensor_data/base_camera/depth"] = pictures(steps + 1)[..., :1].astype("i2") * 9
    episodes = [
        {"episode_id": index, "episode_seed": 7 + index, "elapsed_steps": len(each), "success": each[-1]}
        for index, each in enumerate(successes)
    ]
    about = {"env_info": {"env_id": "PickCube-v1", "env_kwargs": {"obs_mode": "rgbd"}}, "episodes": episodes}
    path.with_suffix(".json").write_text(json.dumps(about))
    return path


def write_lerobot(folder, lengths, version="v3.0", camera="video", group_rows=None):
    """v3.0 with all episodes in one file, or v2.1. `camera` is a dtype, or None."""
    key, is_packed, starts = "observation.images.top", version == "v3.0", np.cumsum([0, *lengths]).tolist()
    features = {name: {"dtype": "float32", "names": {"motors": ["a", "b"]}} for name in ("observation.state", "action")}
    info = {"codebase_version": version, "fps": 10, "chunks_size": 1000}
    info["features"] = features | ({key: {"dtype": camera}} if camera else {})
    name = "file-{file_index:03d}" if is_packed else "episode_{episode_index:06d}"
    info |= {"data_path": f"data/chunk-000/{name}.parquet", "video_path": f"videos/{{video_key}}/chunk-000/{name}.mp4"}
    tables, rows, tasks = [], [], [{"task_index": n, "task": f"task {n}"} for n in range(len(lengths))]
    for index, steps in enumerate(lengths):
        columns = {"observation.state": list(numbers(index, steps, 2)), "action": list(numbers([index, 1], steps, 2))}
        columns |= {"episode_index": [index] * steps, "task_index": [index] * steps, "frame_index": range(steps)}
        if camera == "image":
            columns[key] = [
                {"bytes": picture_file(each, "PNG"), "path": "x"} for each in pictures(steps, starts[index])
            ]
        tables.append(pa.table(columns))
        rows.append({"episode_index": index, "tasks": [f"task {index}"], "length": steps})
        if is_packed:
            rows[-1] |= {"data/file_index": 0, f"videos/{key}/file_index": 0}
            rows[-1] |= {
                f"videos/{key}/{end}_timestamp": starts[index + n] / 10 for n, end in enumerate(("from", "to"))
            }
    for each in ("data/chunk-000", "meta/episodes/chunk-000" if is_packed else "meta"):
        (folder / each).mkdir(parents=True, exist_ok=True)
    for index, table in enumerate([pa.concat_tables(tables)] if is_packed else tables):
        place = {"file_index": 0, "episode_index": index, "video_key": key}
        pq.write_table(table, folder / info["data_path"].format(**place), row_group_size=group_rows)
        if camera == "video":
            write_video(folder / info["video_path"].format(**place), pictures(len(table), starts[index]))
    (folder / "meta/info.json").write_text(json.dumps(info))
    if is_packed:
        pq.write_table(pa.Table.from_pylist(rows), folder / "meta/episodes/chunk-000/file-000.parquet")
        pq.write_table(pa.Table.from_pylist(tasks), folder / "meta/tasks.parquet")
    else:
        for name, lines in (("episodes", rows), ("tasks", tasks)):
            (folder / f"meta/{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in lines))
    return folder
