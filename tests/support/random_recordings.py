"""Saves a random rig's recording, with its faults, as a bag or a set. Each writer returns the profile that reads it."""

import base64
import json
from fractions import Fraction
from typing import NamedTuple

import av
import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from mcap.writer import Writer
from PIL import Image

import rig
from containers import write_db3, write_metadata
from rig import MARCH, SECOND, Sent


class Stream(NamedTuple):
    topic: str
    kind: str  # joints, array, picture or depth
    true_s: np.ndarray
    values: list
    stamp_s: np.ndarray
    arrival_s: np.ndarray

    def without(self, lost):
        rows = np.flatnonzero(~lost)
        values = [self.values[row] for row in rows]
        return Stream(self.topic, self.kind, self.true_s[rows], values, self.stamp_s[rows], self.arrival_s[rows])


def write(drawn, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return (_write_set if drawn.is_set else _write_bag)(drawn, folder)


def _stream(drawn, topic, kind, hz, values, delay=0.001, t=None):
    t = np.arange(drawn.random.uniform(0, min(1 / hz, 0.5)), drawn.seconds, 1 / hz) if t is None else t
    return Stream(topic, kind, t, values(t), t.copy(), t + delay + drawn.random.uniform(0, 0.002, len(t)))


def _stretch(drawn, t, shortest, longest):
    start = drawn.random.uniform(1, drawn.seconds - 0.5)
    return (t > start) & (t < start + drawn.random.uniform(shortest, longest))


def _streams(drawn):
    faults, random = drawn.faults, drawn.random
    found = {
        "state": _stream(drawn, "/joint_states", "joints", drawn.state_hz, drawn.state),
        "command": _stream(drawn, "/command", "joints", drawn.command_hz, drawn.command),
        "camera": _stream(drawn, "/top", "picture", drawn.camera_hz, list, drawn.camera_delay),
    }
    if drawn.rotation != "none":
        found["turn"] = _stream(drawn, "/turn", "array", drawn.state_hz, drawn.written_rotation)
    if drawn.has_depth:
        found["depth"] = _stream(drawn, "/depth", "depth", 1, list, drawn.camera_delay, found["camera"].true_s)
    for fault, topic in (
        ("second state", "/joint_states"),
        ("second command", "/command"),
        ("merged command", "/leader"),
    ):
        if fault in faults:
            found[fault] = _stream(drawn, topic, "joints", drawn.choose([1, 2, 10, 30, 47, 100]), drawn.rival)
    for name in ("state", "command"):
        if f"bad {name}" in faults:
            drawn.spoil(found[name].values, 20)
    if "lost commands" in faults:
        found["command"] = found["command"].without(_stretch(drawn, found["command"].true_s, 0.2, 3))
    if "lost joints" in faults:
        found["state"] = found["state"].without(_stretch(drawn, found["state"].true_s, 0.02, 0.8))
    for name in {"camera", "depth"} & set(found) if "lost frames" in faults else ():
        lost = np.random.default_rng([drawn.seed, len(name)]).random(len(found[name].true_s)) < 0.06
        found[name] = found[name].without(lost)
    if "bursts" in faults:
        state, cycle = found["state"], random.uniform(0.07, 0.2)
        released = np.ceil(state.true_s / cycle) * cycle
        state.stamp_s[:] = released + (state.true_s - released + cycle) * drawn.choose([0, 0.002])
        state.arrival_s[:] = state.stamp_s + 0.001
    _set_clocks(drawn, found)
    return found


def _set_clocks(drawn, found):
    faults, lead = drawn.faults, drawn.random.uniform(0.025, 0.19)
    computers = {"/joint_states": "state", "/turn": "state", "/command": "command", "/leader": "command"}
    jump_at, jump = drawn.random.uniform(1, drawn.seconds - 1), drawn.choose([-20, -0.5, 0.5, 20])
    for each in found.values():
        computer = computers.get(each.topic, "camera")
        # A camera's delay hides a lead that is shorter, and no file can show that.
        hidden = drawn.camera_delay if computer == "camera" and "camera ahead" in faults else 0
        each.stamp_s[:] += (lead + hidden) * (f"{computer} ahead" in faults or "robot ahead" in faults)
        each.stamp_s[:] += jump * (each.true_s > jump_at) * ("clock jump" in faults and computer != "camera")
        if "coarse clock" in faults:
            each.stamp_s[:] = np.floor(each.stamp_s * 10 + 1e-9) / 10
        each.stamp_s[:] += {"recorder": 0, "far": -86_400 * 400, "simulated": 100 - MARCH // SECOND}[drawn.clock]
        each.arrival_s[:] *= 1.4 if drawn.clock == "simulated" and drawn.container != "json" else 1


def depth_at(t):
    return np.full((16, 16), 1000 + round(t * 1000), np.uint16)


def _ros_fields(drawn, kind, value):
    if kind == "picture":
        return "sensor_msgs/msg/CompressedImage", {"format": "jpeg", "data": rig.encoded(rig.picture_at(value))}
    if kind == "depth":
        pixels = depth_at(value).astype("f4") / (1 if "depth unit" in drawn.faults else 1000)
        return "sensor_msgs/msg/Image", {"encoding": "32FC1", "width": 16, "height": 16, "data": pixels.tobytes()}
    names = drawn.names if kind == "joints" else []
    return "sensor_msgs/msg/JointState", {"name": names, "position": value.tolist()}


def _write_bag(drawn, folder):
    messages = []
    for each in _streams(drawn).values():
        arrivals = np.maximum.accumulate(each.arrival_s)
        for value, stamp_s, arrival_s in zip(each.values, each.stamp_s, arrivals, strict=True):
            kind, fields = _ros_fields(drawn, each.kind, value)
            header = {"header": {"stamp": MARCH + round(stamp_s * 1e6) * 1000}}
            messages.append(Sent(each.topic, kind, MARCH + round(arrival_s * SECOND), header | fields))
    messages.sort(key=lambda each: each.log_ns)
    if drawn.container == "json":
        _write_json(folder / "take.mcap", messages, drawn.choose([1, 1000, 1e9]))
    elif drawn.container == "db3":
        write_metadata(folder / "take", [write_db3(folder / "take/take_0.db3", messages).name])
    else:
        rig.write(folder / f"take.{drawn.container}", messages)
    commands = ["/command", "/leader"] if "merged command" in drawn.faults else "/command"
    state, action, turn = ({"topic": each, "field": "position"} for each in ("/joint_states", commands, "/turn"))
    return drawn.profile(state, action, {"topic": "/top"}, turn, {"topic": "/depth"} if drawn.has_depth else None)


def _write_json(path, messages, unit_ns):
    """With a plain number for a stamp."""
    with path.open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start()
        schema = writer.register_schema("foxglove.CompressedImage", "jsonschema", b"{}")
        for topic, _, log_ns, fields, _ in messages:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "json", schema if "data" in fields else 0)
            stamp = fields["header"]["stamp"]
            content = {"timestamp": stamp / unit_ns if unit_ns > 1000 else stamp // unit_ns}
            content |= {name: each for name, each in fields.items() if name != "header" and each != []}
            text = json.dumps(content, default=lambda data: base64.b64encode(data).decode())
            writer.add_message(channels[topic], log_ns, text.encode(), log_ns)
        writer.finish()


def _write_set(drawn, folder):
    faults, rate = drawn.faults, drawn.row_hz
    t = np.arange(round(drawn.seconds * rate)) / rate
    columns = {"state": drawn.state(t), "action": drawn.command(t)}
    columns |= {"turn": drawn.written_rotation(t)} if drawn.rotation != "none" else {}
    if "second state" in faults:
        rows = drawn.random.random(len(t)) < drawn.random.uniform(0.15, 0.5)
        columns["state"][rows] = drawn.rival(t)[rows]
    for name, fault in (("state", "bad state"), ("action", "bad command")):
        if fault in faults:
            drawn.spoil(columns[name], 10)
    frames = np.arange(len(t))
    if "lost frames" in faults:
        first = int(drawn.random.integers(1, len(t) - 12))
        frames = np.delete(frames, np.s_[first : first + drawn.choose([1, 2, 4, 9])])
    extra = drawn.choose([3, 8]) if "extra frames" in faults else 0
    # Frames from before the first row come first, and nothing in the file says so.
    shown = {number: (number - extra) / rate % 100 for number in [*frames.tolist(), *range(len(t), len(t) + extra)]}
    kept = ~_stretch(drawn, t, 0.9, 1.2) if "lost rows" in faults else np.ones(len(t), bool)
    kept[-1] |= np.count_nonzero(~kept) > 8  # a shorter stall is by design only flagged
    stated = rate * drawn.choose([0.5, 2, 1.2]) if "stated rate" in faults else rate
    columns = {name: each[kept] for name, each in columns.items()}
    writer = {"aloha": _write_aloha, "csv": _write_tables, "parquet": _write_tables}.get(
        drawn.container, _write_lerobot
    )
    state, action, turn, camera = writer(drawn, folder, t[kept], columns, shown, stated)
    numbers = ({"topic": each, "field": "data"} for each in (state, action, turn))
    return drawn.profile(next(numbers), next(numbers), {"topic": camera}, next(numbers))


def write_video(path, shown, rate):
    """`shown` has the true time of each frame, by its number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=rate, width=96, height=64, options={"preset": "ultrafast", "g": "8"})
        for number, true_s in shown.items():
            frame = av.VideoFrame.from_ndarray(rig.picture_at(true_s), "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def _write_aloha(drawn, folder, t, columns, shown, stated):
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        file.attrs["fps"] = stated
        file.update({{"state": "observations/qpos"}.get(name, name): each for name, each in columns.items()})
        file["observations/images/top"] = np.array([rig.picture_at(each) for each in shown.values()])
    return "/observations/qpos", "/action", "/turn", "/observations/images/top"


def _write_tables(drawn, folder, t, columns, shown, stated):
    folder = folder / "episode_0"
    (folder / "top").mkdir(parents=True)
    unit, origin = drawn.choose([1, 1000, 10**6, SECOND]), drawn.choose([0, 1500, MARCH // SECOND])
    times = (t + origin) * unit if unit == 1 else np.round(t * unit).astype(np.int64) + origin * unit
    table = {f"{name}_{n}": column for name, each in columns.items() for n, column in enumerate(each.T)}
    table = pl.DataFrame({"time": times} | table)
    if "stated rate" in drawn.faults:
        (folder / "metadata.json").write_text(json.dumps({"fps": stated}))
    if drawn.container == "parquet":
        table.write_parquet(folder / "data.parquet")
        write_video(folder / "top.mp4", shown, drawn.row_hz)
    else:
        table.fill_nan(None).write_csv(folder / "data.csv")
        first = drawn.choose([0, 1])
        for number, true_s in shown.items():
            Image.fromarray(rig.picture_at(true_s)).save(folder / f"top/{first + number:04d}.jpg", quality=90)
    return "/state", "/action", "/turn", "/top"


def _write_lerobot(drawn, folder, t, columns, shown, stated):
    is_packed, key = drawn.container == "lerobot-3", "observation.images.top"
    info = {"codebase_version": "v3.0" if is_packed else "v2.1", "fps": stated, "features": {key: {"dtype": "video"}}}
    info |= {"data_path": "data/chunk-000/0.parquet", "video_path": "videos/chunk-000/{video_key}/0.mp4"}
    for each in ("data/chunk-000", "meta/episodes/chunk-000" if is_packed else "meta"):
        (folder / "set" / each).mkdir(parents=True)
    table = {name: list(each) for name, each in columns.items()} | {"timestamp": t.astype("f4")}
    pq.write_table(pa.table(table | {"episode_index": [0] * len(t)}), folder / "set" / info["data_path"])
    row, before = {"episode_index": 0, "length": len(t), "tasks": ["wave"]}, 7 * is_packed
    shown = dict.fromkeys(range(before), 99) | {before + number: each for number, each in shown.items()}
    write_video(folder / "set" / info["video_path"].format(video_key=key), shown, drawn.row_hz)
    (folder / "set/meta/info.json").write_text(json.dumps(info))
    if is_packed:
        ends = {"from": before, "to": max(shown) + 1}
        row |= {f"videos/{key}/{end}_timestamp": number / drawn.row_hz for end, number in ends.items()}
        pq.write_table(pa.Table.from_pylist([row]), folder / "set/meta/episodes/chunk-000/0.parquet")
    else:
        (folder / "set/meta/episodes.jsonl").write_text(json.dumps(row))
    return "/state", "/action", "/turn", f"/{key}"
