"""Writes what is said about an episode's arrays: labels, lineage, the names of columns, and annotations."""

import json
from collections.abc import Mapping, Sequence

import h5py
import numpy as np

from bagmill.formats.hdf5.names import ANNOTATIONS, NAMES
from bagmill.formats.selection import Member
from bagmill.model.episode import Array, EpisodeSchema


def write_facts(group: h5py.Group, member: Member, attributes: Mapping[str, object]) -> None:
    facts = member.facts
    labels = {name: value for name, value in facts["labels"].items() if len(name) < 256}
    # A label never takes the place of lineage, or of an attribute that a loader acts on.
    for name, value in {**labels, **facts, **attributes}.items():
        if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(value) < 1000:
            group.attrs[name] = np.array(value, h5py.string_dtype())
        elif isinstance(value, list | dict):
            group.attrs[name] = json.dumps(value, ensure_ascii=False)
        elif value is not None:
            group.attrs[name] = value


def write_annotations(group: h5py.Group, annotations: Mapping[str, Array]) -> None:
    for name, values in annotations.items():
        is_text = values.dtype.kind == "U"
        group[ANNOTATIONS + name] = np.array(values.tolist(), h5py.string_dtype()) if is_text else values


def write_named(group: h5py.Group, path: str, values: Array, schema: EpisodeSchema, signal: str) -> None:
    """Write an array with its columns' names. `signal` may also be a group, such as "state", whose parts are joined."""
    if schema.group(signal):
        with_names(group, path, values, schema.names(signal)).attrs["parts"] = json.dumps(schema.parts(signal))
    else:
        with_names(group, path, values, next(feature.names for feature in schema.features if feature.signal == signal))


def with_names(group: h5py.Group, path: str, values: Array, names: Sequence[str]) -> h5py.Dataset:
    # Only an object that tracks order can have an attribute of over 64 KiB, which is 4,096 names.
    dataset = group.create_dataset(path, data=values, track_order=len(names) > 1000)
    dataset.attrs[NAMES] = names
    return dataset
