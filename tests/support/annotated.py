"""Small sets with annotations, and what each format holds of them, read without bagmill."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import read_back
from stored import numbers, write_lerobot

STEPS = 12
DATA = "data/chunk-000/file-000.parquet"


def runs(*pairs):
    return [value for value, count in pairs for _ in range(count)]


def message(style, content, role="assistant", **fields):
    return {"role": role, "content": content, "style": style, "camera": None, "tool_calls": None} | fields


def write_annotated(folder, columns, episodes=1, camera=None):
    """A LeRobot set at 10 fps. `columns` has each further column's values, for all episodes end to end."""
    write_lerobot(folder, [STEPS] * episodes, camera=camera)
    timestamps = np.tile(np.arange(STEPS) / 10, episodes).astype(np.float32)
    change_columns(folder, {"timestamp": timestamps} | columns)
    return folder


def write_episodes(folder, annotations):
    """A file for each episode's annotations, which may have any name, since the files look like bagmill's own."""
    folder.mkdir(parents=True)
    for number, own in enumerate(annotations):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file.attrs.update(task=f"task {number}", fps=29.97)
            file.update({"observations/qpos": numbers(number, STEPS, 2), "action": numbers([number, 1], STEPS, 2)})
            file["source_ns/state/arm"] = np.zeros(STEPS, np.int64)
            for name, values in own.items():
                file[f"annotations/{name}"] = values


def change_columns(folder, columns):
    table, info = pq.read_table(folder / DATA), json.loads((folder / "meta/info.json").read_text())
    changed = {name: table[name] for name in table.column_names} | columns
    pq.write_table(pa.table(changed), folder / DATA)
    info["features"] |= {name: {"dtype": "any"} for name in columns}
    (folder / "meta/info.json").write_text(json.dumps(info))


def listed(values):
    """With None for NaN, so that lists can be compared."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return [value.decode() if isinstance(value, bytes) else None if value != value else value for value in values]


def in_hdf5(path, group="/"):
    with h5py.File(path) as file:
        return {name: listed(values[:]) for name, values in file[group].get("annotations", {}).items()}


def in_rlds(folder, name, episode=0):
    shards = sorted(folder.glob("*/1.0.0/*.tfrecord-*"))
    return [record for shard in shards for record in read_back.records(shard)][episode][f"steps/{name}"]


def in_lerobot(folder):
    tables = [pq.read_table(path) for path in sorted(folder.glob("data/*/*.parquet"))]
    return pa.concat_tables(tables).to_pydict()
