"""What a record holds, in each of the two layouts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bagmill.errors import DatasetError
from bagmill.formats.names import FINAL_IS_REPEATED, SIM_STATE, flat_name
from bagmill.formats.rlds import names
from bagmill.formats.selection import Member
from bagmill.formats.steps import Steps
from bagmill.model.annotations import INSTRUCTION
from bagmill.model.episode import Array, CameraSpec, EpisodeSchema
from bagmill.model.labels import as_text


@dataclass(frozen=True)
class Columns:
    steps: dict[str, Array]
    pictures: dict[str, CameraSpec]
    episode: dict[str, Any]  # scalars only, since loaders repeat them along time


@dataclass(frozen=True)
class Demo:
    """The values of an episode in the robomimic layout that depend on the other episodes."""

    index: int
    horizon: int
    masks: list[str]  # the names of all masks in the set


def columns_of(member: Member, schema: EpisodeSchema, version: str, demo: Demo | None) -> Columns:
    steps = Steps.of(member, replace(schema, is_stepped=True) if demo else schema)
    observed = {names.step_key(key): values for key, values in steps.observed.items()}
    numbers = {
        **({"action": steps.vectors["action"]} if "action" in steps.vectors else {}),
        **{name: values for name, values in steps.signals.items() if name != "terminated"},
        "discount": steps.discount,
        **steps.times,
        **steps.present_by_step,
        **{name: values for name, values in steps.annotations.items() if name != INSTRUCTION},
    }
    metadata = _metadata(member, version)
    if demo is None:
        numbers |= {key: values[:-1] for key, values in observed.items()} | _flags(steps.is_terminal)
        numbers[names.INSTRUCTION] = steps.instructions
        return Columns(numbers, {names.OBSERVATION + flat_name(camera): camera for camera in schema.cameras}, metadata)

    if not np.array_equal(steps.discount, steps.discount.astype(np.int32)):
        raise DatasetError(
            "the robomimic layout holds `discount` as an integer, but it has fractions. "
            "Use the default layout, or take `discount` out of the profile."
        )
    numbers["states"] = numbers.pop(SIM_STATE, steps.vectors["state"])
    numbers |= {key: numbers[key].astype(np.float64) for key in ("action", "reward", "states")}
    numbers["discount"] = steps.discount.astype(np.int32)
    # T actions make T + 1 steps, of which the last holds only an observation.
    numbers = {key: np.concatenate([values, np.zeros_like(values[:1])]) for key, values in numbers.items()}
    numbers |= {
        key: values.astype(np.float64) if values.dtype.kind == "f" else values for key, values in observed.items()
    }
    numbers |= {path: np.concatenate([masks, masks[:1]]) for path, masks in steps.present_by_step.items()}
    numbers[names.INSTRUCTION] = np.append(steps.instructions, steps.instructions[-1:])
    episode = {"episode_id": f"demo_{demo.index}", names.HORIZON: np.int32(demo.horizon)}
    return Columns(
        numbers | _flags(np.append(False, steps.is_terminal)),
        {names.OBSERVATION + _image_name(camera): camera for camera in schema.cameras},
        episode
        | {name: name in member.masks for name in demo.masks}
        | metadata
        | {names.METADATA + FINAL_IS_REPEATED: not steps.has_final},
    )


def _image_name(camera: CameraSpec) -> str:
    return flat_name(camera) if camera.is_depth or camera.name.endswith("_image") else f"{camera.name}_image"


def _flags(is_terminal: Array) -> dict[str, Array]:
    step = np.arange(len(is_terminal))
    return {names.IS_FIRST: step == 0, names.IS_LAST: step == step[-1], names.IS_TERMINAL: is_terminal}


def _metadata(member: Member, version: str) -> dict[str, Any]:
    """RLDS has no null, so `success_known` stands beside `success`."""
    facts = {name: value if isinstance(value, int) else as_text(value) for name, value in member.facts.items()}
    success = member.row["success"]
    added = {"success": bool(success), "success_known": success is not None, "format_version": version}
    named = facts | added | {"file_path": member.row["capture_name"]}
    return {names.METADATA + name: value for name, value in named.items()}
