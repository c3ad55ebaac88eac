"""Reads each format into the same arrays, with general libraries and none of bagmill's code."""

import io
import json
import struct

import av
import google_crc32c
import h5py
import numpy as np
import pyarrow.parquet as pq
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from PIL import Image

_DTYPES = {"string": None, "language": object}


def hdf5(folder):
    episodes = []
    for index in range(len(list(folder.glob("*.hdf5")))):
        with h5py.File(folder / f"episode_{index}.hdf5") as file:
            rows = {name: file[name][:] for name in ("step", "time_ns", "reward", "action") if name in file}
            rows["state"] = file["observations/qpos"][:]
            for name, item in file["observations"].items():
                if name not in ("qpos", "images", "depth") and not item.attrs.get("derived"):
                    rows[f"observations/{name}"] = item[:]
            rows |= {
                f"stamps/{group}.{name}": each[:]
                for group in file["source_ns"]
                for name, each in file["source_ns"][group].items()
            }
            rows |= {f"images/{name}": each[:] for name, each in file["observations/images"].items()}
            rows |= {f"depth/{name}": each[:] for name, each in file["observations"].get("depth", {}).items()}
            episodes.append((rows, dict(file.attrs)))
    return episodes


def _depth_key(name):
    return f"depth/{name.removesuffix('_depth')}"


def _depth(files):
    return np.array([Image.open(io.BytesIO(each), formats=["PNG"]) for each in files])


def lerobot(folder):
    info = json.loads((folder / "meta/info.json").read_text())
    episodes = []
    for facts in (row for file in sorted(folder.glob("meta/episodes/*/*")) for row in pq.read_table(file).to_pylist()):
        path = info["data_path"].format(chunk_index=facts["data/chunk_index"], file_index=facts["data/file_index"])
        table = pq.read_table(folder / path, filters=[("episode_index", "=", facts["episode_index"])])
        assert table["index"].to_pylist() == list(range(facts["dataset_from_index"], facts["dataset_to_index"]))
        rows = {}
        names = {"observation.state": "state", "action": "action", "next.reward": "reward"}
        names |= {"source.step": "step", "source.time_ns": "time_ns"}
        for key, feature in info["features"].items():
            if feature["dtype"] == "video":
                place = {name: facts[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
                with av.open(folder / info["video_path"].format(video_key=key, **place)) as video:
                    frames = list(video.decode(video=0))
                assert np.allclose([each.time for each in frames], np.arange(len(frames)) / info["fps"], atol=1e-6)
                rows[f"images/{key.rpartition('.')[2]}"] = np.array(
                    [each.to_ndarray(format="rgb24") for each in frames]
                )
                continue
            if feature["dtype"] == "image":
                rows[_depth_key(key.rpartition(".")[2])] = _depth(each["bytes"] for each in table[key].to_pylist())
                continue
            values = np.array(table[key].to_pylist(), _DTYPES.get(feature["dtype"], feature["dtype"]))
            values = values.reshape(len(values), -1) if feature["names"] else values
            if key in names:
                rows[names[key]] = values
            elif key.startswith("observation."):
                rows[key.replace("observation.", "observations/")] = values
            elif key.endswith("_ns"):
                rows[f"stamps/{key.removeprefix('source.').removesuffix('_ns')}"] = values
        episodes.append((rows, facts))
    return episodes


def _example_class():
    """tf.train.Example, declared to the protobuf library."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    kinds = descriptor_pb2.FieldDescriptorProto
    for name, fields in {
        "Bytes": [("value", kinds.TYPE_BYTES, True)],
        "Floats": [("value", kinds.TYPE_FLOAT, True)],
        "Integers": [("value", kinds.TYPE_INT64, True)],
        "Feature": [("bytes", "Bytes", False), ("floats", "Floats", False), ("integers", "Integers", False)],
        "Entry": [("key", kinds.TYPE_STRING, False), ("value", "Feature", False)],
        "Features": [("feature", "Entry", True)],
        "Example": [("features", "Features", False)],
    }.items():
        message = file.message_type.add(name=name)
        for number, (field, kind, repeated) in enumerate(fields, 1):
            typed = {"type": kinds.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            message.field.add(name=field, number=number, label=3 if repeated else 1, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def records(path):
    def masked(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)

    with path.open("rb") as file:
        while length := file.read(8):
            assert file.read(4) == masked(length)
            payload = file.read(struct.unpack("<Q", length)[0])
            assert file.read(4) == masked(payload)
            entries = _example_class().FromString(payload).features.feature
            yield {entry.key: list(entry.value.ListFields()[0][1].value) for entry in entries}


def _tensor(values, feature):
    """tf.train.Example has no float64, so TFDS keeps such a tensor as bytes."""
    dtype = feature["tensor"]["dtype"]
    return np.frombuffer(b"".join(values), dtype) if isinstance(values[0], bytes) else np.array(values, dtype)


def rlds(folder):
    [version] = folder.glob("*/1.0.0")
    tree = json.loads((version / "features.json").read_text())["featuresDict"]["features"]
    steps = tree["steps"]["sequence"]["feature"]["featuresDict"]["features"]
    observed = steps["observation"]["featuresDict"]["features"]
    episodes = []
    for record in (record for shard in sorted(version.glob("*.tfrecord-*")) for record in records(shard)):
        count, rows = len(record["steps/step"]), {}
        for key, values in record.items():
            path = key.split("/")[1:]
            image = observed[path[1]].get("image") if key.startswith("steps/observation/") else None
            if image and image["dtype"] == "uint16":
                rows[_depth_key(path[1])] = _depth(values)
            elif image:
                rows[f"images/{path[1]}"] = np.array([Image.open(io.BytesIO(each)).convert("RGB") for each in values])
            elif key.startswith("steps/observation/"):
                name = "state" if path[1] == "state" else f"observations/{path[1]}"
                rows[name] = _tensor(values, observed[path[1]]).reshape(count, -1)
            elif key.startswith("steps/source_ns/"):
                rows[f"stamps/{path[1]}.{path[2]}"] = np.array(values)
            elif key in ("steps/step", "steps/time_ns", "steps/reward", "steps/action"):
                array = _tensor(values, steps[path[0]])
                rows[path[0]] = array.reshape(count, -1) if path[0] == "action" else array
        facts = {key.partition("/")[2]: value for key, [value, *_] in record.items() if key.startswith("episode_")}
        facts = {key: value.decode() if isinstance(value, bytes) else value for key, value in facts.items()}
        episodes.append((rows, facts | {"record": record}))
    return episodes


def every_format(version):
    return {read.__name__: read(version / read.__name__) for read in (hdf5, lerobot, rlds)}
