"""One episode as one record."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from bagmill.episode import Array, Layout, View
from bagmill.errors import DatasetError
from bagmill.formats.contract import Member, flat_name, picture_files
from bagmill.formats.rlds import tfrecord
from bagmill.formats.steps import Steps
from bagmill.labels import as_text
from bagmill.store.derived import Draft, Result

KIND, FILE = "rlds", "episode.tfrecord"
TOO_LARGE = "An RLDS episode must stay under 2 GiB (give the cameras a smaller `size`), and these do not"

_BLOCK = 1 << 20


def step_numbers(steps: Steps) -> dict[str, Array]:
    return {
        **{"observation/state" if group == "state" else group: values for group, values in steps.vectors.items()},
        **{f"observation/{name}": values for name, values in steps.observations.items()},
        **{name: values for name, values in steps.signals.items() if name != "terminated"},
        "discount": steps.discount,
        "is_first": steps.step == 0,
        "is_last": steps.is_last,
        "is_terminal": steps.is_terminal,
        "step": steps.step,
        "time_ns": steps.time_ns,
        **{f"source_ns/{source.replace('.', '/', 1)}": stamps for source, stamps in steps.source_ns.items()},
    }


def episode_metadata(member: Member, version: str) -> dict[str, Any]:
    """Scalars only, since loaders repeat them along time. RLDS has no null, so `success_known` stands beside it."""
    facts = {name: value if isinstance(value, int) else as_text(value) for name, value in member.facts.items()}
    success = member.row["success"]
    own = {"success": bool(success), "success_known": success is not None, "format_version": version}
    return facts | own | {"file_path": member.row["capture_name"]}


def write_episode(member: Member, layout: Layout, version: str, relative: Result | None, draft: Draft) -> None:
    numbers = step_numbers(Steps.of(member, layout))
    entries = [tfrecord.number_entry(f"steps/{key}", values) for key, values in numbers.items()]
    entries.append(tfrecord.text_entry("steps/language_instruction", [member.instruction] * member.steps))
    for name, value in episode_metadata(member, version).items():
        key = f"episode_metadata/{name}"
        text = isinstance(value, str)
        entries.append(tfrecord.text_entry(key, [value]) if text else tfrecord.number_entry(key, np.array([value])))

    with ExitStack() as stack:
        # The pictures come first and together, so that a record that differs only in labels can copy them.
        if relative:
            start, size = relative.data["pictures"]
            pictures: Iterator[bytes] = _blocks(stack.enter_context(relative.path(FILE).open("rb")), start, size)
        else:
            parts = [_spool(member, view, stack, draft.folder) for view in layout.views]
            pictures, size = chain.from_iterable(part for part, _ in parts), sum(size for _, size in parts)
        total = size + sum(map(len, entries))
        if total + 6 > tfrecord.MAX_PAYLOAD:
            raise DatasetError(f"{TOO_LARGE}: {member.about}. Leave them out with `where`.")
        with (draft.folder / FILE).open("wb") as file:
            draft.data["pictures"] = tfrecord.write_record(file, chain(pictures, entries), total), size


def _spool(member: Member, view: View, stack: ExitStack, folder: Path) -> tuple[Iterator[bytes], int]:
    """A camera's entry and its size. The size stands before the pictures, so they wait on disk."""
    spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    for file in picture_files(member, view):
        spool.write(tfrecord.field_head(1, len(file)))
        spool.write(file)
    size = spool.tell()
    head = tfrecord.entry_head(f"steps/observation/{flat_name(view)}", size)
    return chain([head], _blocks(spool, 0, size)), len(head) + size


def _blocks(file: IO[bytes], start: int, size: int) -> Iterator[bytes]:
    file.seek(start)
    for offset in range(0, size, _BLOCK):
        yield file.read(min(_BLOCK, size - offset))
