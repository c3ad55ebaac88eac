"""What GR00T reads beside a v2.1 set: statistics that it takes as its own cache, and the names of the parts."""

import hashlib
import json
from pathlib import Path
from typing import Any

from bagmill.formats.lerobot import names
from bagmill.formats.steps import vector_groups
from bagmill.model.episode import EpisodeSchema
from bagmill.model.language import CAMERA_PREFIX


def float_keys(features: dict[str, Any]) -> list[str]:
    return [key for key, feature in features.items() if feature["dtype"].startswith("float")]


def as_cache(statistics: dict[str, Any], features: dict[str, Any]) -> dict[str, Any]:
    """The set's statistics in the one form that GR00T leaves alone. lerobot reads those of each episode instead.

    GR00T slices every statistic by a part's range, and so fails on `count`. Its later releases write the file again
    if it has a camera, or if a float has no fingerprint.
    """
    numbers = {
        key: {name: values for name, values in stats.items() if name != "count"}
        for key, stats in statistics.items()
        if not key.startswith(CAMERA_PREFIX)
    }
    return numbers | {"__fingerprints__": {key: _fingerprint(key, features[key]) for key in float_keys(features)}}


def _fingerprint(key: str, feature: dict[str, Any]) -> str:
    about = {"dtype": feature["dtype"], "feature": key, "shape": feature["shape"]}
    return "sha256:" + hashlib.sha256(json.dumps(about, separators=(",", ":")).encode()).hexdigest()


def write_modality(schema: EpisodeSchema, folder: Path) -> None:
    modality: dict[str, dict[str, Any]] = {
        group: {name: {"start": start, "end": end} for name, (start, end) in schema.parts(group).items()}
        for group in vector_groups(schema)
    }
    for feature in schema.group("observations"):
        name = f"observation_{feature.name}" if feature.name in modality["state"] else feature.name
        whole = {"start": 0, "end": len(feature.names), names.IS_OBSERVATION: True}
        modality["state"][name] = whole | {"original_key": names.column_key(feature.signal)}
    modality["video"] = {camera.name: {"original_key": names.camera_key(camera)} for camera in schema.cameras}
    modality["annotation"] = {"human.task_description": {"original_key": "task_index"}}
    (folder / names.MODALITY).write_text(json.dumps(modality, indent=2))
