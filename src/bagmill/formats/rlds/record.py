"""Writes one episode as one record."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from bagmill.errors import DatasetError
from bagmill.formats.pictures import picture_files, pictures_and_final
from bagmill.formats.rlds import tfrecord
from bagmill.formats.rlds.columns import Demo, columns_of
from bagmill.formats.rlds.names import STEPS
from bagmill.formats.selection import Member
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.store.derived import Draft, Result

KIND, FILE = "rlds", "episode.tfrecord"
TOO_LARGE = "it needs over 2 GiB, which is the most for an RLDS episode. Give the cameras a smaller `size`."

_BLOCK = 1 << 20


def write_episode(
    member: Member, schema: EpisodeSchema, version: str, relative: Result | None, draft: Draft, *, demo: Demo | None
) -> None:
    columns = columns_of(member, schema, version, demo)
    entries = [tfrecord.step_entry(STEPS + key, values) for key, values in columns.steps.items()]
    for key, value in columns.episode.items():
        text = isinstance(value, str)
        entries.append(tfrecord.text_entry(key, [value]) if text else tfrecord.number_entry(key, np.array([value])))

    def files(camera: CameraSpec) -> Iterator[bytes]:
        return picture_files(pictures_and_final(member, camera) if demo else member.pictures(camera), camera)

    with ExitStack() as stack:
        # The pictures come first and together, so that a record that differs only in labels can copy them.
        if relative:
            start, size = relative.data["pictures"]
            pictures: Iterator[bytes] = _blocks(stack.enter_context(relative.path(FILE).open("rb")), start, size)
        else:
            parts = [_spool(key, files(camera), stack, draft.folder) for key, camera in columns.pictures.items()]
            pictures, size = chain.from_iterable(part for part, _ in parts), sum(size for _, size in parts)
        total = size + sum(map(len, entries))
        if total + 6 > tfrecord.MAX_PAYLOAD:
            raise DatasetError(TOO_LARGE)
        with (draft.folder / FILE).open("wb") as file:
            draft.data["pictures"] = tfrecord.write_record(file, chain(pictures, entries), total), size


def _spool(key: str, files: Iterator[bytes], stack: ExitStack, folder: Path) -> tuple[Iterator[bytes], int]:
    """A camera's entry and its size. The size stands before the pictures, so they wait on disk."""
    spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    for file in files:
        spool.write(tfrecord.field_head(1, len(file)))
        spool.write(file)
    size = spool.tell()
    head = tfrecord.entry_head(STEPS + key, size)
    return chain([head], _blocks(spool, 0, size)), len(head) + size


def _blocks(file: IO[bytes], start: int, size: int) -> Iterator[bytes]:
    file.seek(start)
    for offset in range(0, size, _BLOCK):
        yield file.read(min(_BLOCK, size - offset))
