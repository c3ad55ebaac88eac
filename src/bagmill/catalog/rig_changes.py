"""Findings about a rig that changed between takes: cameras that changed places, and a gripper's convention."""

from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from bagmill.model.episode import EpisodeSchema
from bagmill.quality.camera_places import find_swaps
from bagmill.quality.flags import Finding
from bagmill.quality.grippers import Strokes, find_differences
from bagmill.quality.measurements import unpacked, value_names


def swapped_cameras(
    usable: pl.LazyFrame, schemas: list[EpisodeSchema], title: Callable[[int], str]
) -> Iterator[tuple[int, Finding]]:
    """Each finding with its row's number."""
    groups, names = defaultdict(list), dict[int, tuple[str, ...]]()
    rows = usable.filter(pl.col("_views") != "").select("_row", "robot", "duration_s", "_views").collect()
    for number, robot, *row in rows.iter_rows():
        if id(schema := schemas[number]) not in names:
            names[id(schema)] = tuple(camera.signal for camera in schema.cameras if not camera.is_depth)
        groups[robot, names[id(schema)]].append((number, *row))
    for (_, cameras), takes in groups.items():
        for swap in find_swaps([a2b_base64(views) for *_, views in takes]):
            number, duration_s, _ = takes[swap.take]
            detail = (
                f"{cameras[swap.camera]} shows what {cameras[swap.other_camera]} shows in {swap.others} other takes, "
                f"such as {title(takes[swap.other_take][0])}."
            )
            yield number, Finding("cameras_swapped", cameras[swap.camera], 0.0, round(duration_s, 4), None, detail)


def differing_grippers(usable: pl.LazyFrame, schemas: list[EpisodeSchema]) -> Iterator[tuple[int, Finding]]:
    """Each finding with its row's number."""
    groups = defaultdict(list)
    task = pl.coalesce("task", "instruction").rank("dense").fill_null(0)
    rows = usable.filter(pl.col("_strokes") != "").select("_row", "profile", "duration_s", task, "partial", "_strokes")
    for number, profile, *row in rows.collect().iter_rows():
        groups[profile, id(schemas[number]), len(row[-1])].append((number, *row))
    for takes in groups.values():
        numbers, durations_s, tasks, is_partial, texts = zip(*takes, strict=True)
        names = value_names(schemas[numbers[0]])
        for places, *fields in unpacked(texts).reshape(len(takes), -1, 1 + len(Strokes._fields)).transpose(1, 2, 0):
            (signal, name), details = names[int(places[0])], dict[int, str]()
            for difference in find_differences(Strokes(*fields), np.array(tasks), ~np.array(is_partial)):
                details = dict.fromkeys(difference.takes.tolist(), f"{name} of {signal} {difference.detail}") | details
            for take, detail in details.items():
                yield numbers[take], Finding("gripper_differs", signal, 0.0, round(durations_s[take], 4), None, detail)
