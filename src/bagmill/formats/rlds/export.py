"""The RLDS writer: a record for each episode, shards of records, and the two JSON files."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

from bagmill.converters import code_version
from bagmill.errors import DatasetError
from bagmill.formats.clashes import with_clashing_annotations
from bagmill.formats.contract import ExportContext, FailedEpisodesError, Folders, Job, episode_job, file_bytes
from bagmill.formats.masks import mask_names, with_bad_masks
from bagmill.formats.names import PRESENT
from bagmill.formats.rlds import names, tfrecord
from bagmill.formats.rlds.columns import Demo, columns_of
from bagmill.formats.rlds.estimate import SHARD_BYTES, bytes_without_pictures
from bagmill.formats.rlds.features import feature_tree
from bagmill.formats.rlds.options import RldsOptions
from bagmill.formats.rlds.record import FILE, KIND, TOO_LARGE, write_episode
from bagmill.formats.selection import Member, Selection
from bagmill.store.derived import Derived, Draft, StoredFile
from bagmill.store.keys import key_of

# A record with pictures is usually a shard by itself, and is linked. Only small ones are copied together.


def episode_jobs(selection: Selection, derived: Derived) -> list[Job]:
    schema, jobs = selection.as_stored_by("rlds").schema, []
    for member, demo in zip(selection.members, _demos(selection), strict=True):
        write, form = partial(write_episode, demo=demo), "robomimic" if demo else "open_x"
        jobs.append(
            episode_job(KIND, write, member, schema, derived, form, astuple(demo) if demo else schema.is_stepped)
        )
    return jobs


def _is_robomimic(selection: Selection) -> bool:
    return selection.options_of(RldsOptions).layout == "robomimic"


def _demos(selection: Selection) -> Sequence[Demo | None]:
    if not _is_robomimic(selection):
        return [None] * len(selection.members)
    masks, longest = mask_names(selection), max(member.steps for member in selection.members)

    def horizon(member: Member) -> int:
        label = member.facts["labels"].get("horizon")
        return selection.options_of(RldsOptions).horizon or (
            label if type(label) is int and 0 < label < 2**31 else longest
        )

    return [Demo(index, horizon(member), masks) for index, member in enumerate(selection.members)]


def refusals(selection: Selection) -> Iterator[tuple[Member, str]]:
    taken = names.OWN_KEYS | {PRESENT} if selection.schema.is_padded else names.OWN_KEYS
    yield from with_clashing_annotations(selection, "RLDS", taken.__contains__)
    if _is_robomimic(selection):
        selection.need_action("the robomimic layout")
        yield from with_bad_masks(selection)


def estimate_bytes(selection: Selection, context: ExportContext) -> int:
    selection = selection.as_stored_by("rlds")
    sizes = [
        (member, _size(member, selection, context))
        for member, job in zip(selection.members, episode_jobs(selection, context.derived), strict=True)
        if not context.derived.has(KIND, job.key)
    ]
    if too_large := [(member, DatasetError(TOO_LARGE)) for member, size in sizes if size > tfrecord.MAX_PAYLOAD]:
        raise FailedEpisodesError(too_large)
    return sum(size * (2 if size < SHARD_BYTES / 2 and selection.members[1:2] else 1) for _, size in sizes)


def _size(member: Member, selection: Selection, context: ExportContext) -> int:
    pictures = sum(file_bytes(member.clips[camera.signal], context) for camera in selection.schema.cameras)
    return int(
        pictures + member.steps * len(member.instruction) + bytes_without_pictures(selection.schema, 1, member.steps)
    )


def export(selection: Selection, context: ExportContext) -> Folders:
    selection = selection.as_stored_by("rlds")
    records = [result.file(FILE) for result in context.make(episode_jobs(selection, context.derived))]
    name = tfds_name(selection.name)
    files, splits = {}, []
    # The robomimic layout has one split, and tells the held-out episodes by a mask.
    for side, indices in (
        {"train": list(range(len(records)))} if _is_robomimic(selection) else selection.splits
    ).items():
        split = names.SPLITS[side]
        chosen = [records[index] for index in indices]
        groups = _grouped(chosen)
        joined = iter(context.make([_joining(group) for group in groups if len(group) > 1]))
        for number, group in enumerate(groups):
            shard = next(joined).file(FILE) if len(group) > 1 else group[0]
            files[names.shard_name(name, split, number, len(groups))] = shard
        splits.append(
            {
                "name": split,
                "shardLengths": [str(len(group)) for group in groups],
                "numBytes": str(sum(record.size - tfrecord.HEADER_SIZE - tfrecord.CHECKSUM_SIZE for record in chosen)),
                "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
            }
        )
    # The shards' lengths follow the records' sizes, which a new JPEG library can change.
    meta = context.make_here(
        Job("rlds-meta", key_of(selection.key, splits, "keyed"), partial(_describe, selection, splits), "its metadata")
    )
    files |= {path: meta.file(path) for path in meta.files}
    return {"rlds": {f"{name}/{names.VERSION}/{path}": file for path, file in files.items()}}


def tfds_name(name: str) -> str:
    """`tfds.load` takes only lower snake case that begins with a letter."""
    return re.sub(r"^(?=\d)", "set_", name.replace("-", "_"))


def _grouped(records: list[StoredFile]) -> list[list[StoredFile]]:
    groups: list[list[StoredFile]] = []
    size = SHARD_BYTES
    for record in records:
        size += record.size
        if size > SHARD_BYTES:
            groups.append([])
            size = record.size
        groups[-1].append(record)
    return groups


def _joining(records: list[StoredFile]) -> Job:
    key = key_of([record.sha256 for record in records])
    return Job("rlds-shard", key, partial(_join, records), f"a shard of {len(records)} episodes")


def _join(records: list[StoredFile], draft: Draft) -> None:
    with (draft.folder / FILE).open("wb") as shard:
        for record in records:
            with Path(record.path).open("rb") as file:
                shutil.copyfileobj(file, shard)


def _describe(selection: Selection, splits: Sequence[object], draft: Draft) -> None:
    version = code_version("rlds")
    info = {
        "name": tfds_name(selection.name),
        "version": names.VERSION,
        "fileFormat": "tfrecord",
        # OpenVLA and Octo cache statistics by this file's content, so the key keeps two versions' caches apart.
        "description": f"Robot demonstrations at {float(selection.schema.rate):g} steps a second, made by bagmill. "
        f"The dataset's key is {selection.key}.",
        "splits": splits,
    }
    columns = columns_of(selection.members[0], selection.schema, version, _demos(selection)[0])
    features = feature_tree(selection.schema, columns)
    (draft.folder / names.INFO).write_text(json.dumps(info, indent=2))
    (draft.folder / names.FEATURES).write_text(json.dumps(features, indent=2))
    selection.describe(draft.folder, "rlds", version)
