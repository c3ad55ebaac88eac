"""Where a LeRobot set holds each annotation: in a plain column, in the language columns, or as each step's task."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bagmill.converters import code_version
from bagmill.formats.contract import Job
from bagmill.formats.lerobot import names
from bagmill.formats.lerobot.language import language_columns
from bagmill.formats.selection import Member, Selection
from bagmill.model.annotations import INSTRUCTION, Annotation, step_instructions
from bagmill.model.episode import Array, EpisodeSchema
from bagmill.model.labels import as_text
from bagmill.model.language import EVENTS, PERSISTENT, Style
from bagmill.store.derived import Draft, Result
from bagmill.store.keys import key_of

_DTYPES = {"text": "string", "flag": "bool", "number": "float64"}
_TASKS_FILE = "tasks.json"


def _places(schema: EpisodeSchema, *, is_v21: bool) -> tuple[list[Annotation], dict[str, Style]]:
    """The annotations with a plain column, and the styles of those in the language columns, which v2.1 lacks."""
    held = [annotation for annotation in schema.annotations if annotation.name != INSTRUCTION]
    styles = {part.name: style for part in held if not is_v21 and (style := names.style_of(part))}
    return [annotation for annotation in held if annotation.name not in styles], styles


def annotation_features(schema: EpisodeSchema, *, is_v21: bool) -> dict[str, Any]:
    plain, styles = _places(schema, is_v21=is_v21)
    dtypes = {names.annotation_key(annotation.name): _DTYPES[annotation.kind] for annotation in plain}
    dtypes |= dict.fromkeys((PERSISTENT, EVENTS), "language") if styles else {}
    return {key: {"dtype": dtype, "shape": [1], "names": None} for key, dtype in dtypes.items()}


def annotation_columns(
    annotations: Mapping[str, Array], schema: EpisodeSchema, timestamps: Array, *, is_v21: bool
) -> dict[str, pa.Array]:
    plain, styles = _places(schema, is_v21=is_v21)
    columns = {names.annotation_key(annotation.name): pa.array(annotations[annotation.name]) for annotation in plain}
    if not styles:
        return columns
    camera = next((names.camera_key(camera) for camera in schema.cameras if not camera.is_depth), None)
    return columns | language_columns({style: annotations[name] for name, style in styles.items()}, timestamps, camera)


def declared_tools(selection: Selection) -> dict[str, Any]:
    """The entry `tools` of info.json, from the label that the episodes of a set with its own tools have."""
    labelled = (json.loads(member.row["labels"]).get("tools") for member in selection.members if member.annotations)
    tools: dict[str, object] = {}
    for text in dict.fromkeys(map(as_text, labelled)):
        with suppress(ValueError, RecursionError):
            tools |= names.tools_by_name(json.loads(text))
    return {"tools": list(tools.values())} if tools else {}


def task_jobs(selection: Selection) -> list[Job]:
    """A job for each episode whose steps have tasks of their own. It lists them, so that they can be numbered."""
    return [
        Job(
            "lerobot-tasks",
            key_of(code_version("lerobot"), member.digest),
            partial(_list, member),
            member.about,
            member,
        )
        for member in selection.members
        if Annotation(INSTRUCTION, "text") in member.annotations
    ]


def _list(member: Member, draft: Draft) -> None:
    texts = step_instructions(member.content.episode().annotations[INSTRUCTION], member.instruction)
    (draft.folder / _TASKS_FILE).write_text(json.dumps(list(dict.fromkeys(texts.tolist()))))


def episode_tasks(selection: Selection, results: Iterable[Result | None]) -> list[list[str]]:
    """Each episode's tasks in order of first use, from the results of `task_jobs` that there are."""
    listed = {
        job.member.id: json.loads(result.path(_TASKS_FILE).read_bytes())
        for job, result in zip(task_jobs(selection), results, strict=True)
        if job.member and result
    }
    return [listed.get(member.id, [member.instruction]) for member in selection.members]


def task_column(instructions: Array, numbers: Mapping[str, int]) -> Array:
    return np.array([numbers[text] for text in instructions.tolist()], np.int64)
