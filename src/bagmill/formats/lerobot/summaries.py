"""What the files under meta/ take from a full shard. It is kept, so that one more episode reads no other shard."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.contract import Job
from bagmill.formats.lerobot import statistics
from bagmill.formats.lerobot.shards import DATA_FILE, Shard
from bagmill.formats.selection import Selection, episode_lines
from bagmill.model.padding import Presence
from bagmill.store.derived import Draft, Result
from bagmill.store.keys import key_of

LINES_FILE, _SAMPLES_FILE = "episodes.txt", "samples.npz"


def summary_jobs(
    selection: Selection, shards: Sequence[Shard], data: Sequence[Result], tables: Sequence[Result]
) -> Iterator[Job]:
    """For the first shards. The last one changes with each episode, and one of a single episode is as quickly read."""
    stride, masks = statistics.stride_for(sum(member.steps for member in selection.members)), selection.presences
    if any(len(shard.members) > 1 for shard in shards[:-1]):
        for shard, steps, table in zip(shards[:-1], data, tables, strict=False):
            write = partial(_write, shard, steps.path(DATA_FILE), stride, masks)
            yield Job("lerobot-summary", key_of(Path(table.folder).name, stride, masks), write, shard.about)


def _write(shard: Shard, data: Path, stride: int, masks: list[Presence | None], draft: Draft) -> None:
    floats = (column.name for column in pq.read_schema(data) if _holds_floats(column.type))
    keys = list(dict.fromkeys([*statistics.measured_keys(shard.schema), *floats]))
    numbers = statistics.read_numbers(data, shard.schema, keys)
    parts = {key: statistics.Part.of(values, shard.first_step, stride) for key, values in numbers.items()}
    np.savez(draft.folder / _SAMPLES_FILE, *(part.sample for part in parts.values()))
    draft.data["episodes"] = len(shard.members)
    draft.data["parts"] = {key: [part.steps, part.moments.tolist()] for key, part in parts.items()}
    with (draft.folder / LINES_FILE).open("w") as file:
        file.writelines(episode_lines(shard.members, shard.first_episode, masks))


def _holds_floats(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype.value_type if pa.types.is_fixed_size_list(dtype) else dtype))


def parts_in(summary: Result) -> dict[str, statistics.Part]:
    """By column."""
    with np.load(summary.path(_SAMPLES_FILE)) as samples:
        return {
            key: statistics.Part(steps, np.array(moments), sample)
            for (key, (steps, moments)), sample in zip(summary.data["parts"].items(), samples.values(), strict=True)
        }
