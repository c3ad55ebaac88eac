"""Writes episodes as well-known collection scripts do, after their source, with none of bagmill's code."""

import json
import zipfile

import h5py
import imagecodecs
import numcodecs
import numpy as np

from stored import HEIGHT, WIDTH, picture_file, pictures, write_video

STEPS = 12
JPEG_XL = {"id": "imagecodecs_jpegxl", "level": 99, "lossless": False, "numthreads": 1} | dict.fromkeys(
    ["decodingspeed", "distance", "effort", "index", "keeporientation", "photometric", "planar", "usecontainer"]
)
BLOSC = {"id": "blosc", "cname": "zstd", "clevel": 5, "shuffle": 2, "blocksize": 0}


def joints(width, ahead=0, steps=STEPS, seed=0):
    """Smooth and unlike each other. A command is some rows `ahead`."""
    time, joint = (np.arange(steps)[:, None] + ahead) / 30, np.arange(width) + 3.7 * seed
    return 0.6 * np.sin((0.9 + 0.23 * joint) * time + joint) + 0.25 * np.sin((2.3 + 0.41 * joint) * time + 2 * joint)


def hdf5(path, arrays, attributes=None):
    """`attributes` are by group."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        file.update(arrays)
        for group, values in (attributes or {}).items():
            file.require_group(group).attrs.update(values)
    return path


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def demos(path, arrays, of_file, of_demo=None):
    for group in ("data/demo_0", "data/demo_1"):
        named = {f"{group}/{name}": values for name, values in arrays.items()}
        hdf5(path, named, {"data": of_file, group: of_demo or {}})


def jpegs(frames, kind="JPEG", mark=b""):
    comment = b"\xff\xfe" + (len(mark) + 2).to_bytes(2, "big") + mark if mark else b""
    return [content[:2] + comment + content[2:] for content in (picture_file(frame, kind) for frame in frames)]


def ragged(files):
    rows = np.empty(len(files), h5py.vlen_dtype(np.uint8))
    for row, content in enumerate(files):
        rows[row] = np.frombuffer(content, np.uint8)
    return rows


def isaac_lab(root):
    settings = {"env_name": "Isaac-Stack-v0", "type": 2, "sim_args": {"dt": 0.005, "decimation": 4}}
    arrays = {"actions": joints(7, 2), "processed_actions": joints(8, 2), "obs/actions": joints(7, 1)}
    arrays |= {"obs/joint_pos": joints(9), "obs/table_cam": pictures(STEPS), "obs/eef_pos": joints(3, seed=1)}
    arrays |= {"states/articulation/robot/joint_position": joints(9, 1), "initial_state/robot": joints(9)[:1]}
    demos(root / "dataset.hdf5", arrays, {"env_args": json.dumps(settings)}, {"success": True})


def libero(root, convention="opengl"):
    frames = pictures(STEPS)
    frames[:, :4] = 255
    arrays = {"actions": joints(7, 2), "states": joints(20), "robot_states": joints(9), "obs/ee_states": joints(6)}
    arrays |= {"obs/joint_states": joints(7), "obs/gripper_states": joints(2, seed=1), "obs/ee_pos": joints(3)}
    arrays["obs/agentview_rgb"] = frames[:, ::-1] if convention == "opengl" else frames
    attributes = {"env_args": json.dumps({"env_name": "Libero_Kitchen", "env_kwargs": {"control_freq": 20}})}
    attributes["problem_info"] = json.dumps({"language_instruction": "open the drawer"})
    demos(root / "open_the_drawer_demo.hdf5", arrays, attributes | {"macros_image_convention": convention})


def robosuite(root):
    states = np.hstack([np.arange(STEPS)[:, None] / 20, joints(9)])
    attributes = {"env": "Lift", "env_info": json.dumps({"env_name": "Lift", "robots": ["Panda"]})}
    demos(root / "demo.hdf5", {"states": states, "actions": joints(7, 2)}, attributes, {"model_file": "<mujoco/>"})


def robocasa(root):
    sizes = {"base_pos": 3, "base_quat": 4, "base_to_eef_pos": 3, "base_to_eef_quat": 4, "gripper_qpos": 2}
    arrays = {f"obs/robot0_{name}": joints(size) for name, size in (sizes | {"joint_pos": 7}).items()}
    arrays |= {"actions": joints(12, 2), "actions_abs": joints(12, 2), "action_dict/rel_pos": joints(3, 2)}
    arrays |= {"obs/robot0_agentview_left_image": pictures(STEPS), "states": joints(30)}
    settings = json.dumps({"env_name": "PnPCounterToCab", "env_kwargs": {"control_freq": 20}})
    demos(root / "demo_im128.hdf5", arrays, {"env_args": settings}, {"ep_meta": json.dumps({"lang": "pick the can"})})


def robotwin(root):
    arrays = {"joint_action/vector": joints(14), "pointcloud": np.zeros((STEPS, 0))}
    for seed, side in enumerate(("left", "right")):
        arrays |= {f"joint_action/{side}_arm": joints(6, seed=seed), f"endpose/{side}_endpose": joints(7, seed=5)}
        arrays |= {f"{group}/{side}_gripper": joints(1, seed=seed + 2)[:, 0] for group in ("joint_action", "endpose")}
    arrays["observation/head_camera/rgb"] = np.array(jpegs(pictures(STEPS)[..., ::-1]))
    arrays["observation/head_camera/intrinsic_cv"] = np.tile(np.eye(3), (STEPS, 1, 1))
    hdf5(root / "beat_block/demo_clean/data/episode0.hdf5", arrays)
    text(root / "beat_block/demo_clean/instructions/episode0.json", {"seen": ["Hit the block"], "unseen": ["Tap it"]})


def xpolicylab(root):
    arrays = {"data_format_version": "v1.0", "instructions": '["Hit the block"]', "additional_info/frequency": 15}
    for ahead, group in enumerate(("state", "action")):
        arrays |= {f"{group}/left_{part}_joint_states": joints(size, ahead) for part, size in (("arm", 6), ("ee", 1))}
        arrays[f"{group}/left_ee_poses"] = joints(7, ahead, seed=3)
    arrays["vision/cam_head/colors"] = np.array(jpegs(pictures(STEPS), mark=b"XPL-RGB1"))
    hdf5(root / "beat_block/aloha/data/episode_0000000.hdf5", arrays | {"vision/cam_head/shape": [HEIGHT, WIDTH, 3]})


def robomind(root, robot="franka_3rgb"):
    is_agilex = robot.startswith("agilex")
    arrays = {"observations/rgb_images/camera_top": ragged(jpegs(pictures(STEPS)[..., :: -1 if is_agilex else 1]))}
    arrays["observations/depth_images/camera_top"] = ragged(jpegs(np.full((STEPS, HEIGHT, WIDTH), 900, "u2"), "PNG"))
    for seed, side in enumerate(["_left", "_right"] if is_agilex else [""]):
        arrays[f"puppet/joint_position{side}"] = joints(7, seed=seed)
        arrays[f"master/joint_position{side}"] = joints(7, 2, seed=seed)
        arrays |= {f"master/joint_effort{side}": joints(7, seed=4)} if is_agilex else {}
    path = root / f"h5_{robot}/open_drawer/success_episodes/val/1016_150000/data/trajectory.hdf5"
    hdf5(path, arrays, {"/": {"compress": True, "sim": False}})


def droid(root):
    folder = root / "IRIS/failure/2023-07-07/Fri_Jul__7_09:40:00_2023"
    arrays = {"action/joint_position": joints(7, 2), "action/gripper_position": joints(1, 2)[:, 0]}
    for group in ("observation", "action"):
        arrays[f"{group}/robot_state/joint_positions"] = joints(7)
        arrays[f"{group}/robot_state/gripper_position"] = joints(1)[:, 0]
    arrays |= {"action/cartesian_velocity": joints(6, seed=2), "observation/camera_type/111": np.zeros(STEPS, int)}
    arrays["observation/timestamp/control/step_start"] = 1688722800000 + 69 * np.arange(STEPS)
    hdf5(folder / "trajectory.h5", arrays, {"/": {"current_task": "Put the pen in the cup", "user": "A"}})
    text(folder / "metadata_IRIS+1+2023.json", {"lab": "IRIS", "wrist_cam_serial": "111", "ext1_cam_serial": "222"})
    for name in ("111", "222", "222-stereo"):
        write_video(folder / f"recordings/MP4/{name}.mp4", pictures(STEPS - 1), fps=60)


def agibot(root):
    arrays = {"timestamp": 1733000000000000000 + np.arange(STEPS) * 33_333_333}
    for part, size in {"joint": 14, "effector": 2, "head": 2, "waist": 2}.items():
        arrays |= {f"state/{part}/position": joints(size), f"action/{part}/position": joints(size, 2)}
        arrays |= {f"{group}/{part}/{what}": np.zeros(0, "f4") for group in ("state", "action") for what in "vwxy"}
        arrays[f"action/{part}/index"] = np.arange(STEPS)
    arrays |= {"action/head/index": np.arange(0, STEPS, 2), "action/head/position": joints(2, 2)[::2]}
    hdf5(root / "proprio_stats/327/648642/proprio_stats.h5", arrays)
    tasks = [{"episode_id": 1, "task_name": "Iron"}, {"episode_id": 648642, "task_name": "Shop", "label_info": {}}]
    text(root / "task_info/task_327.json", tasks)
    write_video(root / "observations/327/648642/videos/head_color.mp4", pictures(STEPS), fps=30)
    (folder := root / "observations/327/648642/depth").mkdir()
    for row, content in enumerate(jpegs(np.full((STEPS, HEIGHT, WIDTH), 900, "u2"), "PNG")):
        (folder / f"head_depth_{row:06d}.png").write_bytes(content)


def minari(root):
    last = np.arange(STEPS) == STEPS - 1
    for group in ("episode_0", "episode_1"):
        arrays = {"actions": joints(2, 2), "rewards": last * 1.0, "terminations": last, "truncations": last & False}
        arrays |= {"observations/observation": joints(4, 0, STEPS + 1), "infos/success": np.append(False, last)}
        arrays |= {"observations/desired_goal": np.ones((STEPS + 1, 2))}
        arrays["observations/pixels"] = ragged(jpegs(pictures(STEPS + 1)))
        hdf5(root / "umaze-v2/data/main_data.hdf5", {f"{group}/{name}": values for name, values in arrays.items()})
    text(root / "umaze-v2/data/metadata.json", {"dataset_id": "umaze-v2", "env_spec": json.dumps({"id": "Maze-v3"})})


def d4rl(root):
    rows = np.arange(3 * STEPS)
    arrays = {"observations": joints(4, 0, len(rows)), "next_observations": joints(4, 1, len(rows))}
    arrays |= {"actions": joints(2, 2, len(rows)), "rewards": rows / 7, "infos/action_log_probs": -rows / 9}
    arrays |= {"terminals": rows == STEPS - 1, "timeouts": rows == 2 * STEPS - 1, "metadata/algorithm": "SAC"}
    hdf5(root / "hopper_medium-v2.hdf5", arrays | {"metadata/policy/fc0/weight": np.ones((20, 4))})


def unitree(root):
    (folder := root / "episode_0001/colors").mkdir(parents=True)
    records = []
    for row, content in enumerate(jpegs(pictures(STEPS))):
        (folder / f"{row:06d}_color_0.jpg").write_bytes(content)
        record = {"idx": row, "colors": {"color_0": f"colors/{row:06d}_color_0.jpg"}, "depths": {}, "audios": None}
        for group, ahead in ("states", 0), ("actions", 2):
            sizes = {"left_arm": 7, "right_arm": 7, "left_ee": 1, "right_ee": 1, "body": 0}
            record[group] = {part: {"qpos": joints(n, ahead)[row].tolist(), "qvel": []} for part, n in sizes.items()}
        records.append(record)
    text(folder.parent / "data.json", {"info": {"image": {"fps": 30}}, "text": {"goal": "Stack"}, "data": records})


def replay_buffer(path, arrays, ends):
    """As zarr 2 writes a folder or a ZIP file. Pictures whose name ends in _rgb are JPEG XL, a chunk each."""
    files = {f"{group}.zgroup": b'{"zarr_format": 2}' for group in ("", "data/", "meta/")}
    for name, values in (
        {f"data/{key}": arrays[key] for key in arrays} | {"meta/episode_ends": np.array(ends)}
    ).items():
        length, codec = (1, JPEG_XL) if name.endswith("_rgb") else (5, BLOSC)
        about = {"zarr_format": 2, "shape": values.shape, "chunks": [length, *values.shape[1:]], "order": "C"}
        about |= {"dtype": values.dtype.str, "compressor": codec, "fill_value": 0, "filters": None}
        files[f"{name}/.zarray"] = json.dumps(about).encode()
        for start in range(0, len(values), length):
            chunk = np.resize(values[start : start + length], about["chunks"])
            content = imagecodecs.jpegxl_encode(chunk[0]) if length == 1 else numcodecs.get_codec(codec).encode(chunk)
            files[f"{name}/{start // length}{'.0' * (values.ndim - 1)}"] = content
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)


def push_t(root, episodes=2):
    rows = episodes * STEPS
    arrays = {"state": joints(5, 0, rows), "action": joints(2, 2, rows), "n_contacts": np.ones((rows, 1))}
    arrays["img"] = np.concatenate([pictures(STEPS)] * episodes).astype("f4")
    replay_buffer(root / "pusht.zarr", arrays, range(STEPS, rows + 1, STEPS))


def real_push_t(root):
    arrays = {"robot_eef_pose": joints(6), "action": joints(6, 2), "robot_joint": joints(6, seed=1)}
    arrays |= {"timestamp": 1.67e9 + np.arange(STEPS) / 10, "stage": np.zeros(STEPS, int), "step_idx": np.arange(STEPS)}
    replay_buffer(root / "replay_buffer.zarr", arrays, [STEPS])
    write_video(root / "videos/0/1.mp4", np.repeat(pictures(STEPS + 3), 3, axis=0)[1:], fps=30)


def umi(root):
    sizes = {"eef_pos": 3, "eef_rot_axis_angle": 3, "gripper_width": 1, "demo_start_pose": 6, "demo_end_pose": 6}
    arrays = {f"robot{n}_{name}": joints(size, 0, 2 * STEPS, n) for name, size in sizes.items() for n in (0, 1)}
    arrays["camera0_rgb"] = np.concatenate([pictures(STEPS)] * 2)
    replay_buffer(root / "dataset.zarr.zip", arrays, [STEPS, 2 * STEPS])
