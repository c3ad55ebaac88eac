"""Labels, lineage and names, as attributes."""

import json
from collections.abc import Mapping, Sequence

import h5py
import numpy as np

from bagmill.formats.hdf5.names import NAMES
from bagmill.formats.selection import Member
from bagmill.model.episode import Array, EpisodeSchema


def write_facts(group: h5py.Group, member: Member, own: Mapping[str, object]) -> None:
    facts = member.facts
    labels = {name: value for name, value in facts["labels"].items() if len(name) < 256}
    # A label never takes the place of lineage, or of an attribute that a loader acts on.
    for name, value in {**labels, **facts, **own}.items():
        if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(value) < 1000:
            group.attrs[name] = np.array(value, h5py.string_dtype())
        elif isinstance(value, list | dict):
            group.attrs[name] = json.dumps(value, ensure_ascii=False)
        elif value is not None:
            group.attrs[name] = value


def write_named(group: h5py.Group, path: str, values: Array, schema: EpisodeSchema, source: str) -> None:
    """`source` is a feature's, or a group whose parts are joined."""
    if schema.group(source):
        with_names(group, path, values, schema.names(source)).attrs["parts"] = json.dumps(schema.parts(source))
    else:
        with_names(group, path, values, next(each.names for each in schema.features if each.signal == source))


def with_names(group: h5py.Group, path: str, values: Array, names: Sequence[str]) -> h5py.Dataset:
    # Only an object that tracks order can have an attribute of over 64 KiB, which is 4,096 names.
    dataset = group.create_dataset(path, data=values, track_order=len(names) > 1000)
    dataset.attrs[NAMES] = names
    return dataset
