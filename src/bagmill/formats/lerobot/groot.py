"""What GR00T reads in a v2.1 set: statistics that it takes as its own cache, the parts' names, and poses by rows."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bagmill.formats.lerobot import names
from bagmill.formats.steps import Steps, float_dtype, vector_groups
from bagmill.model.episode import Array, EpisodeSchema, Feature
from bagmill.model.language import CAMERA_PREFIX
from bagmill.model.meanings import DELTAS
from bagmill.model.poses import MATRIX_ROWS, POSE_NAMES, has_matrix_rows
from bagmill.model.rotations import AXIS_ANGLE, SCALAR_FIRST, as_numbers, recorded_turns, turns_in

# The forms that GR00T reads as bagmill writes them. Its Euler angles turn about moving axes, and its w comes first.
_ROTATION_TYPES = {AXIS_ANGLE: "axis_angle", SCALAR_FIRST: "quaternion", MATRIX_ROWS: "rotation_6d"}
_TWIN_NAMES = (*POSE_NAMES[:3], *MATRIX_ROWS)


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


def _poses(schema: EpisodeSchema) -> dict[str, Feature]:
    """GR00T makes a pose relative only to a state of the same form. So `6d_rows` gives each measured pose a twin."""
    if not any(has_matrix_rows(feature.names) for feature in schema.group("action")):
        return {}
    measured = schema.group("state") + schema.group("observations")
    return {f"source.{part.signal}_6d_rows": part for part in measured if _is_pose(part.names)}


def _is_pose(names: tuple[str, ...]) -> bool:
    return [(turn.start, turn.columns.stop) for turn in turns_in(names)] == [(3, len(names))]


def pose_features(schema: EpisodeSchema) -> dict[str, Any]:
    return {
        key: {"dtype": float_dtype(pose, schema), "shape": [len(_TWIN_NAMES)], "names": _TWIN_NAMES}
        for key, pose in _poses(schema).items()
    }


def pose_columns(steps: Steps, schema: EpisodeSchema) -> dict[str, Array]:
    """A step without a rotation, such as one that is padded or in degrees, gets NaN."""
    columns = {}
    for key, pose in _poses(schema).items():
        if pose.group == "state":
            values = steps.vectors["state"][:, slice(*schema.parts("state")[pose.name])]
        else:
            values = steps.observations[pose.name]
        [turn] = turns_in(pose.names)
        columns[key] = twin = np.full((len(values), len(_TWIN_NAMES)), np.nan, float_dtype(pose, schema))
        numbers = values[:, turn.columns]
        is_known = np.isfinite(numbers).all(axis=1) & (numbers if len(turn.form) > 3 else values).any(axis=1)
        if is_known.any():
            with suppress(ValueError):
                turns = recorded_turns(values[is_known].astype(float), turn)
                twin[is_known] = np.hstack([values[is_known, :3], as_numbers(turns, MATRIX_ROWS, canonical=False)])
    return columns


def _traits(part: Feature, schema: EpisodeSchema) -> dict[str, Any]:
    """Past an episode's end, GR00T fills a chunk with zeros if a part is not `absolute`, and else with its last step.

    It converts a part as a whole by its `rotation_type`, so a pose has none.
    """
    stated, traits = schema.stated(part), dict[str, Any]()
    if part.group == "action" and all(meaning.kind in DELTAS for meaning in stated):
        traits["absolute"] = False
    forms, given = [turn.form for turn in turns_in(part.names)], {meaning.rotation for meaning in stated}
    named = _ROTATION_TYPES.get(forms[0]) if forms and len(forms[0]) == len(part.names) else None
    if rotation_type := (given.pop() if len(given) == 1 else None) or named:
        traits["rotation_type"] = rotation_type
    return traits


def write_modality(schema: EpisodeSchema, folder: Path) -> None:
    modality: dict[str, dict[str, Any]] = {
        group: {name: {"start": start, "end": end} for name, (start, end) in schema.parts(group).items()}
        for group in vector_groups(schema)
    }
    for feature in (feature for feature in schema.features if feature.group in modality):
        modality[feature.group][feature.name] |= _traits(feature, schema)
    others = [(part.name, names.column_key(part.signal), len(part.names)) for part in schema.group("observations")]
    others += [(f"{pose.name}_6d_rows", key, len(_TWIN_NAMES)) for key, pose in _poses(schema).items()]
    for name, key, width in others:
        part = {"start": 0, "end": width, "original_key": key, names.IS_OBSERVATION: True}
        modality["state"][f"observation_{name}" if name in modality["state"] else name] = part
    modality["video"] = {camera.name: {"original_key": names.camera_key(camera)} for camera in schema.cameras}
    modality["annotation"] = {"human.task_description": {"original_key": "task_index"}}
    (folder / names.MODALITY).write_text(json.dumps(modality, indent=2))
