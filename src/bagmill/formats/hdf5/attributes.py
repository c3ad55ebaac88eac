"""Labels, lineage and names, as attributes."""

import json
from collections.abc import Mapping

import h5py
import numpy as np

from bagmill.episode import Array, Layout
from bagmill.formats.contract import Member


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


def write_named(group: h5py.Group, path: str, values: Array, layout: Layout, source: str) -> None:
    """`source` is a feature's, or a group whose parts are joined."""
    attributes = group.create_dataset(path, data=values).attrs
    if layout.group(source):
        attributes.update(names=layout.names(source), parts=json.dumps(layout.parts(source)))
    else:
        attributes["names"] = next(each.names for each in layout.features if each.source == source)
